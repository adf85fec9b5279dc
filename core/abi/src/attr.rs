//! Attributes: the constant parameters of a node.

use std::fmt;

use abi_stable::StableAbi;
use abi_stable::std_types::{RString, RVec, Tuple2};

use crate::{Bytes, DType, PartialShape, Result, Tensor};

/// The value of an attribute: one item or a list. Make one with `.into()`, from an `i64`, `f32`,
/// `bool`, `&str`, [`Bytes`], [`DType`], [`PartialShape`], [`Tensor`] or [`FunctionRef`], or from a
/// `Vec` of them.
#[repr(C)]
#[derive(StableAbi, Clone)]
pub struct Attr {
    items: Items,
    is_list: bool,
}

cross_unchanged!(Attr, Attrs);

/// A function as an attribute names it.
#[repr(C)]
#[derive(StableAbi, Clone, Debug, PartialEq)]
pub struct FunctionRef {
    name: RString,
    /// Values for the function's own attributes.
    pub attrs: Attrs,
}

impl FunctionRef {
    /// Refers to the function with this name.
    pub fn new(name: &str) -> Self {
        Self { name: name.into(), attrs: Attrs::default() }
    }

    /// The function's name.
    pub fn name(&self) -> &str {
        &self.name
    }
}

/// A type that [`Attrs::get`] can return: those that make an [`Attr`], and `usize` and `String`.
pub trait FromAttr: Sized {
    /// The value, unless it is of another kind or out of range.
    fn from_attr(attr: &Attr) -> Option<Self>;
}

macro_rules! kinds {
    ($($kind:ident($type:ty)),*) => {
        #[repr(u8)]
        #[derive(StableAbi, Clone)]
        enum Items { $($kind(RVec<$type>)),* }

        /// The items of an [`Attr`], for code that handles every kind. An empty list is of no
        /// particular kind.
        #[derive(Clone, Copy, Debug, PartialEq)]
        #[allow(missing_docs)]
        pub enum Values<'a> { $($kind(&'a [$type])),* }

        impl Attr {
            /// The items: exactly one, unless this [is a list](Self::is_list).
            pub fn values(&self) -> Values<'_> {
                match &self.items { $(Items::$kind(items) => Values::$kind(items)),* }
            }

            /// The number of items.
            pub fn count(&self) -> usize {
                match &self.items { $(Items::$kind(items) => items.len()),* }
            }
        }
        $(
            impl From<$type> for Attr {
                fn from(item: $type) -> Self {
                    Self { is_list: false, ..vec![item].into() }
                }
            }

            impl From<Vec<$type>> for Attr {
                fn from(items: Vec<$type>) -> Self {
                    Self { items: Items::$kind(items.into()), is_list: true }
                }
            }

            kinds!(@read $kind => $type, |item| Some(Clone::clone(item)));
        )*
    };
    (@read $kind:ident => $type:ty, $convert:expr) => {
        impl FromAttr for $type {
            fn from_attr(attr: &Attr) -> Option<Self> {
                match attr.values() {
                    Values::$kind(items) if !attr.is_list => items.first().and_then($convert),
                    _ => None,
                }
            }
        }

        impl FromAttr for Vec<$type> {
            fn from_attr(attr: &Attr) -> Option<Self> {
                match attr.values() {
                    Values::$kind(items) if attr.is_list => items.iter().map($convert).collect(),
                    _ => (attr.count() == 0).then(Vec::new),
                }
            }
        }
    };
}

kinds! {
    Int(i64), Float(f32), Bool(bool), String(Bytes), Type(DType), Shape(PartialShape),
    Tensor(Tensor), Function(FunctionRef)
}
kinds!(@read Int => usize, |&item| usize::try_from(item).ok());
kinds!(@read String => String, |item| String::from_utf8(item.to_vec()).ok());

impl Attr {
    /// Whether this is a list, as against one item.
    pub fn is_list(&self) -> bool {
        self.is_list
    }

    /// The value as a `T`, unless it is of another kind.
    pub fn get<T: FromAttr>(&self) -> Option<T> {
        T::from_attr(self)
    }
}

impl From<&str> for Attr {
    fn from(text: &str) -> Self {
        Bytes::from(text).into()
    }
}

impl From<Vec<&str>> for Attr {
    fn from(texts: Vec<&str>) -> Self {
        texts.into_iter().map(Bytes::from).collect::<Vec<_>>().into()
    }
}

impl PartialEq for Attr {
    fn eq(&self, other: &Self) -> bool {
        self.is_list == other.is_list
            && (self.count() + other.count() == 0 || self.values() == other.values())
    }
}

impl fmt::Debug for Attr {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        macro_rules! show {
            ($($kind:ident),*) => {
                match self.values() {$(
                    Values::$kind([item]) if !self.is_list => item.fmt(f),
                    Values::$kind(items) => items.fmt(f),
                )*}
            };
        }
        show!(Int, Float, Bool, String, Type, Shape, Tensor, Function)
    }
}

/// Attributes by name, in order of name.
#[repr(transparent)]
#[derive(StableAbi, Clone, Default, PartialEq)]
pub struct Attrs(RVec<Tuple2<RString, Attr>>);

impl Attrs {
    /// An attribute's value, as in `attrs.get::<Vec<usize>>("strides")?`.
    pub fn get<T: FromAttr>(&self, name: &str) -> Result<T> {
        let Some(attr) = self.find(name) else {
            bail!(InvalidArgument, "the attribute {name} is missing");
        };
        attr.get()
            .ok_or_else(|| status!(InvalidArgument, "the attribute {name} cannot be {attr:?}"))
    }

    /// An attribute, if it is there.
    pub fn find(&self, name: &str) -> Option<&Attr> {
        self.position(name).ok().map(|index| &self.0[index].1)
    }

    /// Adds or replaces an attribute.
    pub fn set(&mut self, name: &str, value: impl Into<Attr>) {
        match self.position(name) {
            Ok(index) => self.0[index].1 = value.into(),
            Err(index) => self.0.insert(index, Tuple2(name.into(), value.into())),
        }
    }

    /// Removes an attribute, and returns it.
    pub fn remove(&mut self, name: &str) -> Option<Attr> {
        self.position(name).ok().map(|index| self.0.remove(index).1)
    }

    /// Every name and value.
    pub fn iter(&self) -> impl Iterator<Item = (&str, &Attr)> {
        self.0.iter().map(|entry| (entry.0.as_str(), &entry.1))
    }

    fn position(&self, name: &str) -> Result<usize, usize> {
        self.0.binary_search_by(|entry| entry.0.as_str().cmp(name))
    }
}

impl fmt::Debug for Attrs {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_map().entries(self.iter()).finish()
    }
}
