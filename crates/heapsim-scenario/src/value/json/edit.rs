//! Paths into a document: looking up, removing and inserting.

use super::{Json, key_order};
use crate::{SqlError, SqlResult, Value};

/// The position that `step` names in an array of this `length`, which may lie outside it.
fn position_in(length: usize, step: &str) -> Option<i64> {
    let index: i32 = step.trim_start().parse().ok()?;
    Some(i64::from(index) + if index < 0 { length as i64 } else { 0 })
}

fn steps_of(path: &[Value]) -> SqlResult<Vec<&str>> {
    let null = |at: usize| SqlError::new(format!("path element at position {} is null", at + 1));
    path.iter().enumerate().map(|(at, step)| step.as_text().ok_or_else(|| null(at))).collect()
}

impl Json {
    fn child_mut(&mut self, step: &str) -> Option<&mut Self> {
        match self {
            Self::Object(pairs) => pairs.iter_mut().find(|it| it.0 == step).map(|it| &mut it.1),
            Self::Array(elements) => {
                let at = usize::try_from(position_in(elements.len(), step)?).ok()?;
                elements.get_mut(at)
            }
            _ => None,
        }
    }

    /// `self #> path`
    pub(crate) fn at_path(&self, path: &[Value]) -> Option<&Self> {
        path.iter().try_fold(self, |json, step| match json {
            Self::Array(_) => json.element(step.as_text()?.trim_start().parse().ok()?),
            _ => json.field(step.as_text()?),
        })
    }

    /// `self ? key`
    pub(crate) fn has_key(&self, key: &str) -> bool {
        let is_it = |it: &Self| matches!(it, Self::String(text) if text == key);
        self.field(key).is_some() || is_it(self) || matches!(self, Self::Array(all) if all.iter().any(is_it))
    }

    /// `self - what`, for a key, an array of keys or a position.
    pub(crate) fn without(&self, what: &Value) -> SqlResult<Self> {
        let is_named = |name: &str| match what {
            Value::Array(keys) => keys.iter().any(|it| it.as_text() == Some(name)),
            key => key.as_text() == Some(name),
        };
        let mut result = self.clone();
        match (&mut result, what) {
            (Self::Object(_), Value::Int(_)) => {
                return Err(SqlError::new("cannot delete from object using integer index"));
            }
            (Self::Array(_), Value::Int(index)) => {
                return self.without_path(&[Value::text(index.to_string())]);
            }
            (Self::Object(pairs), _) => pairs.retain(|it| !is_named(&it.0)),
            (Self::Array(all), _) => all.retain(|it| !matches!(it, Self::String(text) if is_named(text))),
            _ => return Err(SqlError::new("cannot delete from scalar")),
        }
        Ok(result)
    }

    /// A copy in which `edit` has been given the container and the last step of `path`, if there is such a container.
    fn edited(&self, path: &[Value], edit: impl FnOnce(&mut Self, &str) -> SqlResult<()>) -> SqlResult<Self> {
        let (mut result, steps) = (self.clone(), steps_of(path)?);
        if let Some((last, before)) = steps.split_last()
            && let Some(container) = before.iter().try_fold(&mut result, |json, step| json.child_mut(step))
        {
            if matches!(container, Self::Array(_)) && position_in(0, last).is_none() {
                let position = steps.len();
                return Err(SqlError::new(format!(
                    "path element at position {position} is not an integer: \"{last}\""
                )));
            }
            edit(container, last)?;
        }
        Ok(result)
    }

    /// `self #- path`
    pub(crate) fn without_path(&self, path: &[Value]) -> SqlResult<Self> {
        if self.is_scalar() {
            return Err(SqlError::new("cannot delete path in scalar"));
        }
        self.edited(path, |container, step| {
            match container {
                Self::Object(pairs) => pairs.retain(|it| it.0 != step),
                Self::Array(all) => {
                    let at = position_in(all.len(), step).and_then(|at| usize::try_from(at).ok());
                    if let Some(at) = at.filter(|at| *at < all.len()) {
                        all.remove(at);
                    }
                }
                _ => {}
            }
            Ok(())
        })
    }

    /// `jsonb_insert`
    pub(crate) fn with_inserted(&self, path: &[Value], new: &Self, after: bool) -> SqlResult<Self> {
        if self.is_scalar() {
            return Err(SqlError::new("cannot set path in scalar"));
        }
        self.edited(path, |container, step| {
            match container {
                Self::Object(pairs) => {
                    let Err(at) = pairs.binary_search_by(|pair| key_order(&pair.0, step)) else {
                        return Err(SqlError::new("cannot replace existing key")
                            .with_hint("Try using the function jsonb_set to replace key value."));
                    };
                    pairs.insert(at, (step.into(), new.clone()));
                }
                Self::Array(all) => {
                    let at = position_in(all.len(), step).unwrap_or(0) + i64::from(after);
                    all.insert(at.clamp(0, all.len() as i64) as usize, new.clone());
                }
                _ => {}
            }
            Ok(())
        })
    }
}
