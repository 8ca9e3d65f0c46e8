//! The object that we propose to a provider, which it then corrects into its plan.

use crate::shape::{Member, Shape};
use underpin_values::{Nesting, Value};

impl Shape {
    /// `config`, in which every computed attribute that is not set keeps its value from `prior`.
    pub(crate) fn propose(&self, prior: &Value, config: &Value) -> Value {
        if prior.is_null() {
            return config.clone();
        }
        config.map_members(|step, configured| {
            let name = step.name().unwrap_or_default();
            match self.0.get(name) {
                Some(member) => member.propose(prior.get(name), configured),
                None => configured.clone(),
            }
        })
    }

    /// Whether `prior` is `config` and nothing more than what the provider has computed.
    fn may_stem_from(&self, prior: &Value, config: &Value) -> bool {
        if prior.is_null() || config.is_null() {
            return prior.is_null() && config.is_null();
        }
        (self.0.iter()).all(|(name, it)| it.may_stem_from(prior.get(name), config.get(name)))
    }
}

impl Member {
    fn propose(&self, prior: &Value, config: &Value) -> Value {
        if self.flags.computed && config.is_null() && !self.was_configured(prior) {
            return prior.clone();
        }
        match self.form.inner() {
            None => config.clone(),
            Some((Nesting::Single | Nesting::Group, shape)) => shape.propose(prior, config),
            Some((Nesting::List | Nesting::Map, shape)) => config.map_members(|step, body| {
                shape.propose(prior.at(&[step]).unwrap_or(&Value::NULL), body)
            }),
            // Elements of a set have no place, so each takes the first that it could have become.
            Some((Nesting::Set, shape)) => {
                let mut unpaired: Vec<_> = prior.elements().iter().collect();
                config.map_members(|_, body| {
                    match unpaired.iter().position(|it| shape.may_stem_from(it, body)) {
                        Some(index) => shape.propose(unpaired.remove(index), body),
                        None => body.clone(),
                    }
                })
            }
        }
    }

    /// A nested attribute that holds what no provider computes has been removed from the files.
    fn was_configured(&self, prior: &Value) -> bool {
        let holds_any = |shape: &Shape, body| !shape.find(body, |it| !it.computed).is_empty();
        match self.form.inner().filter(|_| self.flags.optional) {
            None => false,
            Some((Nesting::Single | Nesting::Group, shape)) => holds_any(shape, prior),
            Some((_, shape)) => prior.members().any(|body| holds_any(shape, body)),
        }
    }

    fn may_stem_from(&self, prior: &Value, config: &Value) -> bool {
        if prior.same_data(config) || (self.flags.computed && config.is_null()) {
            return true;
        }
        match self.form.inner() {
            None | Some((Nesting::Set, _)) => false,
            Some((Nesting::Single | Nesting::Group, shape)) => shape.may_stem_from(prior, config),
            Some((Nesting::List | Nesting::Map, shape)) => {
                prior.elements().len() == config.elements().len()
                    && prior.entries().keys().eq(config.entries().keys())
                    && (prior.members().zip(config.members()))
                        .all(|(prior, config)| shape.may_stem_from(prior, config))
            }
        }
    }
}
