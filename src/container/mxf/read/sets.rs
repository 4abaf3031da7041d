//! The header metadata as untrusted sets, in which items are looked up by name.

use std::collections::HashMap;

use bytes::Buf;

use crate::container::Ratio;
use crate::container::mxf::items::{Class, INSTANCE_ID, Item};
use crate::container::mxf::keys::{self, Ul};
use crate::container::mxf::klv;

/// A file of 127 tracks with 127 labelled channels each has fewer.
const MAX_SETS: usize = 1 << 15;
/// No class has as many. The limit keeps a look-up short.
const MAX_ITEMS: usize = 256;

#[derive(Default)]
pub struct Sets<'a> {
    primer: HashMap<u16, Ul>,
    /// Each one's class and items, in the file's order.
    sets: Vec<(u8, &'a [u8])>,
    by_id: HashMap<&'a [u8], usize>,
}

#[derive(Clone, Copy)]
pub struct Set<'a> {
    all: &'a Sets<'a>,
    class: u8,
    items: &'a [u8],
}

impl<'a> Sets<'a> {
    pub fn parse(metadata: &'a [u8]) -> Sets<'a> {
        let mut all = Sets::default();
        for (key, value) in klv::split(metadata).take(MAX_SETS) {
            if key.is(keys::PRIMER) {
                let entry = |mut entry: &[u8]| Some((entry.try_get_u16().ok()?, Ul(entry.try_get_u128().ok()?)));
                all.primer.extend(klv::split_batch(value).filter_map(entry));
            } else if key.starts_as(keys::SET, 14) {
                let id = klv::split_items(value).find(|&(tag, _)| Some(tag) == INSTANCE_ID.tag);
                all.by_id.extend(id.map(|(_, id)| (id, all.sets.len())));
                all.sets.push((key.bytes()[14], value));
            }
        }
        all
    }

    pub fn of_class(&'a self, class: Class) -> impl Iterator<Item = Set<'a>> {
        (0..self.sets.len()).map(|index| self.get(index)).filter(move |set| set.is(class))
    }

    fn get(&'a self, index: usize) -> Set<'a> {
        Set { all: self, class: self.sets[index].0, items: self.sets[index].1 }
    }

    fn find(&'a self, id: &[u8]) -> Option<Set<'a>> {
        self.by_id.get(id).map(|&index| self.get(index))
    }
}

impl<'a> Set<'a> {
    pub fn is(self, class: Class) -> bool {
        self.class == class.code
    }

    pub fn bytes(self, item: Item) -> Option<&'a [u8]> {
        let is_wanted = |tag: u16| match item.tag {
            Some(fixed) => tag == fixed,
            None => self.all.primer.get(&tag).is_some_and(|ul| ul.is(item.ul)),
        };
        klv::split_items(self.items).take(MAX_ITEMS).find(|&(tag, _)| is_wanted(tag)).map(|(_, value)| value)
    }

    /// `None` also for a number that the type cannot hold, as a negative one is for `u32`.
    pub fn number<T: TryFrom<u64>>(self, item: Item) -> Option<T> {
        klv::number(self.bytes(item)?)?.try_into().ok()
    }

    pub fn label(self, item: Item) -> Option<Ul> {
        self.bytes(item)?.try_get_u128().ok().map(Ul)
    }

    /// `None` unless both terms are above 0.
    pub fn ratio(self, item: Item) -> Option<Ratio> {
        let mut bytes = self.bytes(item)?;
        let mut term = || bytes.try_get_i32().ok().filter(|&term| term > 0).map(i32::cast_unsigned);
        Some(Ratio::new(term()?, term()?))
    }

    pub fn child(self, item: Item) -> Option<Set<'a>> {
        self.all.find(self.bytes(item)?)
    }

    pub fn children(self, item: Item) -> impl Iterator<Item = Set<'a>> + Clone {
        klv::split_batch(self.bytes(item).unwrap_or_default()).filter_map(|id| self.all.find(id))
    }
}
