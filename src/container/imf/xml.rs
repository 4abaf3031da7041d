//! XML elements as a tree, and header metadata in that form (SMPTE ST 2001-1).

use std::io;

use chrono::SecondsFormat;
use itertools::Itertools;
use quick_xml::Writer;
use quick_xml::events::{BytesDecl, BytesText, Event};

use crate::container::mxf::write::{Set, Value};

/// The registers of groups, elements and types, with the prefixes that [`Element::of_set`] uses.
pub const REGISTERS: [(&str, &str); 3] = [
    ("xmlns:r0", "http://www.smpte-ra.org/reg/395/2014/13/1/aaf"),
    ("xmlns:r1", "http://www.smpte-ra.org/reg/335/2012"),
    ("xmlns:r2", "http://www.smpte-ra.org/reg/2003/2012"),
];

pub struct Element {
    name: String,
    attributes: Vec<(&'static str, &'static str)>,
    text: String,
    children: Vec<Element>,
}

pub fn text(name: &str, text: impl ToString) -> Element {
    Element { name: name.into(), attributes: Vec::new(), text: text.to_string(), children: Vec::new() }
}

pub fn parent(name: &str, children: impl IntoIterator<Item = Element>) -> Element {
    Element { children: children.into_iter().collect(), ..text(name, "") }
}

impl Element {
    pub fn with(mut self, attributes: impl IntoIterator<Item = (&'static str, &'static str)>) -> Element {
        self.attributes.extend(attributes);
        self
    }

    pub fn of_set(set: &Set) -> Element {
        let items = set.items.iter().map(|(item, value)| Element::of_value(&format!("r1:{}", item.name), value));
        parent(&format!("r0:{}", set.class.name), items)
    }

    fn of_value(name: &str, value: &Value) -> Element {
        let member = |name: &str, value| Element::of_value(&format!("r2:{name}"), value);
        match value {
            Value::Bool(value) => text(name, if *value { "True" } else { "False" }),
            Value::U8(value) => text(name, value),
            Value::U16(value) => text(name, value),
            Value::U32(value) => text(name, value),
            Value::I64(value) => text(name, value),
            Value::Named(_, value) => text(name, value),
            Value::Ratio(ratio) => text(name, format!("{}/{}", ratio.numer, ratio.denom)),
            Value::Time(time) => text(name, time.to_rfc3339_opts(SecondsFormat::Secs, true)),
            Value::Label(label) => {
                let words = [96, 64, 32, 0].map(|shift| format!("{:08x}", (label.0 >> shift) as u32));
                text(name, format!("urn:smpte:ul:{}", words.join(".")))
            }
            Value::Id(id) => text(name, id.urn()),
            Value::Bytes(bytes) => text(name, format!("{:02x}", bytes.iter().format(""))),
            Value::Text(value) | Value::Ascii(value) => text(name, value),
            Value::Record(fields) => parent(name, fields.iter().map(|(field, value)| member(field, value))),
            Value::Batch(kind, values) | Value::Array(kind, values) => {
                parent(name, values.iter().map(|value| member(kind, value)))
            }
            Value::Set(set) => parent(name, [Element::of_set(set)]),
            Value::Sets(sets) => parent(name, sets.iter().map(Element::of_set)),
        }
    }

    pub fn document(&self) -> io::Result<Vec<u8>> {
        let mut writer = Writer::new_with_indent(Vec::new(), ' ', 2);
        writer.write_event(Event::Decl(BytesDecl::new("1.0", Some("UTF-8"), None)))?;
        self.write(&mut writer)?;
        Ok([writer.into_inner(), b"\n".into()].concat())
    }

    fn write(&self, writer: &mut Writer<Vec<u8>>) -> io::Result<()> {
        let element = writer.create_element(&self.name).with_attributes(self.attributes.iter().copied());
        match &self.children[..] {
            [] => element.write_text_content(BytesText::new(&self.text))?,
            children => {
                element.write_inner_content(|writer| children.iter().try_for_each(|child| child.write(writer)))?
            }
        };
        Ok(())
    }
}
