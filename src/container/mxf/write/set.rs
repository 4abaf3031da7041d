//! Header metadata as a tree of typed values, from which both the file's bytes and a CPL's XML are made.

use bytes::BufMut;
use chrono::{DateTime, Datelike, Timelike, Utc};
use itertools::Itertools;
use uuid::Uuid;

use crate::container::Ratio;
use crate::container::mxf::items::{Class, INSTANCE_ID, Item};
use crate::container::mxf::keys::{self, Ul};
use crate::container::mxf::klv;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Value {
    Bool(bool),
    U8(u8),
    U16(u16),
    U32(u32),
    I64(i64),
    /// One byte, and its name in the register of types.
    Named(u8, &'static str),
    Ratio(Ratio),
    Time(DateTime<Utc>),
    Label(Ul),
    Id(Uuid),
    Bytes(Vec<u8>),
    /// Written as UTF-16.
    Text(String),
    Ascii(String),
    Record(Vec<(&'static str, Value)>),
    /// Values of the named type, behind their count and size.
    Batch(&'static str, Vec<Value>),
    /// Values of the named type, whose count the item fixes.
    Array(&'static str, Vec<Value>),
    Set(Box<Set>),
    Sets(Vec<Set>),
}

impl Value {
    fn write(&self, out: &mut Vec<u8>) {
        match self {
            Value::Bool(value) => out.put_u8((*value).into()),
            Value::U8(value) | Value::Named(value, _) => out.put_u8(*value),
            Value::U16(value) => out.put_u16(*value),
            Value::U32(value) => out.put_u32(*value),
            Value::I64(value) => out.put_i64(*value),
            Value::Ratio(ratio) => out.extend([ratio.numer, ratio.denom].map(u32::to_be_bytes).as_flattened()),
            Value::Time(time) => {
                out.put_u16(time.year() as u16);
                out.extend([time.month(), time.day(), time.hour(), time.minute(), time.second(), 0].map(|n| n as u8));
            }
            Value::Label(label) => out.put_u128(label.0),
            Value::Id(id) => out.put_u128(id.as_u128()),
            Value::Bytes(bytes) => out.extend(bytes),
            Value::Text(text) => out.extend(text.encode_utf16().flat_map(u16::to_be_bytes)),
            Value::Ascii(text) => out.extend(text.bytes()),
            Value::Record(fields) => fields.iter().for_each(|(_, value)| value.write(out)),
            Value::Array(_, values) => values.iter().for_each(|value| value.write(out)),
            Value::Batch(_, values) => {
                let mut entries = Vec::new();
                values.iter().for_each(|value| value.write(&mut entries));
                // Only batches of labels can be empty.
                out.extend(klv::batch(entries.len().checked_div(values.len()).unwrap_or(16), &entries));
            }
            Value::Set(set) => out.put_u128(set.id.as_u128()),
            Value::Sets(sets) => {
                out.extend(klv::batch(16, &sets.iter().flat_map(|set| set.id.into_bytes()).collect_vec()));
            }
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Set {
    pub class: Class,
    pub id: Uuid,
    pub items: Vec<(Item, Value)>,
}

impl Set {
    pub(super) fn new(class: Class, id: Uuid, items: impl IntoIterator<Item = (Item, Value)>) -> Set {
        Set { class, id, items: [(INSTANCE_ID, Value::Id(id))].into_iter().chain(items).collect() }
    }

    /// This set and all that it holds.
    fn flatten<'a>(&'a self, out: &mut Vec<&'a Set>) {
        out.push(self);
        for (_, value) in &self.items {
            match value {
                Value::Set(set) => set.flatten(out),
                Value::Sets(sets) => sets.iter().for_each(|set| set.flatten(out)),
                _ => {}
            }
        }
    }

    /// The primer, this set and all that it holds. Those of `early` classes follow this one at once.
    pub(super) fn write_with_primer(&self, early: &[Class]) -> Vec<u8> {
        let mut sets = Vec::new();
        self.flatten(&mut sets);
        sets[1..].sort_by_key(|set| !early.contains(&set.class));

        let (mut tags, mut free_tags) = (Vec::<(u16, Ul)>::new(), (0x8000..=u16::MAX).rev());
        let mut body = Vec::new();
        for set in sets {
            let mut items = Vec::new();
            for (item, value) in &set.items {
                let known = tags.iter().find(|(_, ul)| *ul == item.ul).map(|&(tag, _)| tag);
                let tag = known.or(item.tag).or_else(|| free_tags.next()).expect("fewer items than tags");
                tags.extend(known.is_none().then_some((tag, item.ul)));
                let mut bytes = Vec::new();
                value.write(&mut bytes);
                klv::write_item(&mut items, tag, &bytes);
            }
            klv::write(&mut body, Ul(keys::SET.0 | u128::from(set.class.code) << 8), &items);
        }

        let primer = tags.iter().flat_map(|(tag, ul)| tag.to_be_bytes().into_iter().chain(ul.bytes())).collect_vec();
        let mut out = Vec::new();
        klv::write(&mut out, keys::PRIMER, &klv::batch(18, &primer));
        out.extend(body);
        out
    }
}
