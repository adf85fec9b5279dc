//! Completes a node from its op's definition, and checks it against that.

use tenon_abi::{Attr, DType, Node, Result, Values, ensure, status};

use super::{Arg, ArgType, AttrKind, AttrSchema, MAX_LIST, OpSchema};

impl OpSchema {
    /// Fills in the attributes that have defaults or follow from the inputs' types, checks the
    /// node, and returns its outputs' types. An input whose type is not known is `INVALID`.
    pub fn complete(&self, node: &mut Node, inputs: &[DType]) -> Result<Vec<DType>> {
        self.infer_attrs(node, inputs);
        self.add_defaults(node);
        for schema in &self.attrs {
            let missing = || status!(InvalidArgument, "the attribute {} is missing", schema.name);
            schema.check(node.attrs.find(&schema.name).ok_or_else(missing)?)?;
        }
        let expected = Self::spread(&self.inputs, node)?;
        let (count, given) = (expected.len(), inputs.len());
        ensure!(count == given, "it takes {count} inputs, but has {given}");
        for ((arg, wanted), &given) in expected.into_iter().zip(inputs) {
            let wanted = if arg.is_ref { DType::RESOURCE } else { wanted };
            let fits = given == wanted || given == DType::INVALID;
            ensure!(fits, "its input {} must be {wanted}, not {given}", arg.name);
        }
        let outputs = Self::spread(&self.outputs, node)?.into_iter();
        Ok(outputs.map(|(arg, dtype)| if arg.is_ref { DType::RESOURCE } else { dtype }).collect())
    }

    /// One entry for each tensor that `args` stand for in this node, with its declared type.
    pub fn spread<'a>(args: &'a [Arg], node: &Node) -> Result<Vec<(&'a Arg, DType)>> {
        let mut tensors = Vec::with_capacity(args.len());
        for arg in args {
            let count = arg.count.as_ref().map_or(Ok(1), |count| node.attr::<usize>(count))?;
            ensure!(
                count <= MAX_LIST,
                "{count} tensors in {} pass the limit of {MAX_LIST}",
                arg.name
            );
            let dtype = match &arg.arg_type {
                ArgType::Fixed(dtype) => *dtype,
                ArgType::Attr(name) => node.attr(name)?,
                ArgType::List(name) => {
                    tensors.extend(node.attr::<Vec<DType>>(name)?.into_iter().map(|t| (arg, t)));
                    continue;
                }
            };
            tensors.extend(std::iter::repeat_n((arg, dtype), count));
        }
        Ok(tensors)
    }

    /// Gives the node the default of each attribute that it lacks.
    pub fn add_defaults(&self, node: &mut Node) {
        for schema in &self.attrs {
            if let Some(default) = &schema.default
                && node.attrs.find(&schema.name).is_none()
            {
                node.attrs.set(&schema.name, default.clone());
            }
        }
    }

    fn infer_attrs(&self, node: &mut Node, inputs: &[DType]) {
        let mut rest = inputs;
        for (position, arg) in self.inputs.iter().enumerate() {
            let len =
                arg.len(node).unwrap_or_else(|| self.share_of_rest(position, node, rest.len()));
            let Some((types, after)) = rest.split_at_checked(len) else { return };
            rest = after;
            let mut offer = |name: &str, value: &dyn Fn() -> Attr| {
                if node.attrs.find(name).is_none() {
                    node.attrs.set(name, value());
                }
            };
            if let Some(count) = &arg.count {
                offer(count, &|| (len as i64).into());
            }
            match (&arg.arg_type, types.iter().find(|&&dtype| dtype != DType::INVALID)) {
                (ArgType::Attr(name), Some(&dtype)) if !arg.is_ref => offer(name, &|| dtype.into()),
                (ArgType::List(name), _) => offer(name, &|| types.to_vec().into()),
                _ => {}
            }
        }
    }

    /// The length of a list whose attribute is missing: what the later inputs leave, shared among
    /// the lists that have the same count. Other lists of unknown length are taken to be empty.
    fn share_of_rest(&self, position: usize, node: &Node, rest: usize) -> usize {
        let later = &self.inputs[position..];
        let fixed = later.iter().filter_map(|arg| arg.len(node)).fold(0, usize::saturating_add);
        let sharing = later.iter().filter(|arg| arg.count.is_some() && arg.count == later[0].count);
        rest.saturating_sub(fixed) / sharing.count().max(1)
    }
}

impl Arg {
    /// How many tensors this is, unless the node lacks the attribute that says.
    pub fn len(&self, node: &Node) -> Option<usize> {
        match (&self.count, &self.arg_type) {
            (Some(count), _) => node.attrs.find(count)?.get(),
            (None, ArgType::List(types)) => Some(node.attrs.find(types)?.count()),
            (None, _) => Some(1),
        }
    }
}

impl AttrSchema {
    fn check(&self, value: &Attr) -> Result<()> {
        let (name, items) = (&self.name, value.values());
        let kind = match items {
            _ if value.count() == 0 => self.kind,
            Values::Int(_) => AttrKind::Int,
            Values::Float(_) => AttrKind::Float,
            Values::Bool(_) => AttrKind::Bool,
            Values::String(_) => AttrKind::String,
            Values::Type(_) => AttrKind::Type,
            Values::Shape(_) => AttrKind::Shape,
            Values::Tensor(_) => AttrKind::Tensor,
            Values::Function(_) => AttrKind::Function,
        };
        let fits = (kind, value.is_list()) == (self.kind, self.is_list);
        let list = if self.is_list { "a list of " } else { "" };
        ensure!(fits, "the attribute {name} must be {list}{:?}, not {value:?}", self.kind);
        match items {
            Values::Type(types) if !self.allowed_types.is_empty() => {
                let allowed = &self.allowed_types;
                let fits = types.iter().all(|dtype| allowed.contains(dtype));
                ensure!(fits, "the attribute {name} must be among {allowed:?}, not {value:?}");
            }
            Values::String(strings) if !self.allowed_strings.is_empty() => {
                let allowed = &self.allowed_strings;
                let fits = strings.iter().all(|s| allowed.iter().any(|a| a.as_bytes() == &s[..]));
                ensure!(fits, "the attribute {name} must be among {allowed:?}, not {value:?}");
            }
            _ => {}
        }
        if let Some(minimum) = self.minimum {
            let (measure, what) = match value.get::<i64>() {
                Some(number) => (number, ""),
                None => (value.count() as i64, " items long"),
            };
            ensure!(measure >= minimum, "the attribute {name} must be at least {minimum}{what}");
        }
        Ok(())
    }
}
