//! Writing boxes, which QuickTime calls atoms.

/// A value as it stands in a box: numbers are big-endian, and lists are their items one after another.
pub trait Field {
    fn put(&self, out: &mut Vec<u8>);
}

macro_rules! numbers {
    ($($number:ty),+) => {
        $(impl Field for $number {
            fn put(&self, out: &mut Vec<u8>) {
                out.extend(self.to_be_bytes());
            }
        })+
    };
}

numbers!(u8, u16, u32, u64, i16, i32, f64);

impl<T: Field> Field for [T] {
    fn put(&self, out: &mut Vec<u8>) {
        self.iter().for_each(|item| item.put(out));
    }
}

impl<T: Field, const N: usize> Field for [T; N] {
    fn put(&self, out: &mut Vec<u8>) {
        self.as_slice().put(out);
    }
}

impl<T: Field> Field for Option<T> {
    fn put(&self, out: &mut Vec<u8>) {
        self.as_slice().put(out);
    }
}

impl<T: Field> Field for Vec<T> {
    fn put(&self, out: &mut Vec<u8>) {
        self.as_slice().put(out);
    }
}

/// A time or an offset that takes 64 bits in a box of version 1, and 32 in one of version 0.
#[derive(Clone, Copy)]
pub struct Wide(pub bool, pub u64);

impl Field for Wide {
    fn put(&self, out: &mut Vec<u8>) {
        let Wide(is_wide, value) = *self;
        if is_wide { value.put(out) } else { (value as u32).put(out) }
    }
}

/// Whether a value needs 64 bits. Some readers take the short form for signed.
pub fn is_wide(value: u64) -> bool {
    value >= i32::MAX as u64
}

/// The word that starts a full box.
pub fn version_and_flags(is_version_1: bool, flags: u32) -> u32 {
    u32::from(is_version_1) << 24 | flags
}

/// The bytes of a box of this type that holds these [`Field`]s.
macro_rules! atom {
    ($kind:expr $(, $field:expr)* $(,)?) => {{
        use $crate::container::mov::atom::Field;
        let mut out = vec![0; 4];
        $kind.put(&mut out);
        $($field.put(&mut out);)*
        let size = out.len() as u32;
        out[..4].copy_from_slice(&size.to_be_bytes());
        out
    }};
}

pub(super) use atom;
