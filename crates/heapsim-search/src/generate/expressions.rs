//! The values and conditions of generated statements.

use heapsim_scenario::{
    Assignment, BinaryOp, CompareOp, CreateIndex, Expr, IndexMethod, IsTest, Literal, Type,
};

use super::Theme;
use super::long::BODY;
use super::schema::Schema;
use crate::Choices;

pub(super) fn number(value: u32) -> Expr {
    Expr::int(value.into())
}

pub(super) fn set(column: &str, value: Expr) -> Assignment {
    Assignment { column: column.into(), value }
}

pub(super) fn modulo(value: Expr, divisor: u32) -> Expr {
    value.binary(BinaryOp::Modulo, number(divisor))
}

pub(super) fn id_range(first: u32, last: u32, negated: bool) -> Expr {
    let [operand, low, high] = [Expr::column("id"), number(first), number(last)].map(Box::new);
    Expr::Between { operand, negated, low, high }
}

pub(super) fn text_of(value: Expr) -> Expr {
    Expr::Cast(Box::new(value), Type::Text)
}

pub(super) fn repeat(text: &str, times: u32) -> Expr {
    Expr::call("repeat", vec![Expr::text(text), number(times)])
}

/// `condition`, and the predicate of `index` if it is partial.
pub(super) fn within_predicate(index: &CreateIndex, condition: Expr) -> Expr {
    index.predicate.iter().cloned().fold(condition, |left, right| left.binary(BinaryOp::And, right))
}

/// A condition that spares one row in a few.
fn most_ids(choices: &mut dyn Choices) -> Expr {
    modulo(Expr::column("id"), choices.between(3, 9)).compare(CompareOp::Ne, number(choices.below(3)))
}

/// A condition that nearly all of an index's entries meet, if it can serve one.
pub(super) fn whole_index(index: &CreateIndex) -> Option<Expr> {
    let has_key = match index.keys[0].expr.clone() {
        // The planner drops `IS NOT NULL` on a primary key.
        key if key == Expr::column("id") => key.compare(CompareOp::Ge, number(0)),
        key => Expr::Is { operand: Box::new(key), negated: true, test: IsTest::Null },
    };
    let condition = within_predicate(index, has_key);
    (!matches!(index.method, IndexMethod::Gin | IndexMethod::Hash)).then_some(condition)
}

impl Schema {
    /// The value of `column` in the row whose id is `id`.
    pub(super) fn value_of(&self, column: &str, id: Expr) -> Expr {
        let [a, b, k] = self.cardinalities;
        let concat = |left: Expr, right| left.binary(BinaryOp::Concat, right);
        if let Some(value) = self.long.as_ref().and_then(|long| long.value_of(column, &id)) {
            return value;
        }
        let key = |id| {
            concat(repeat("k", self.key_length), text_of(modulo(id, k).binary(BinaryOp::Add, number(1000))))
        };
        match column {
            "id" => id,
            "a" if self.clustered => id.binary(BinaryOp::Divide, number(self.rows.div_ceil(a))),
            "a" => modulo(id, a),
            "b" => modulo(id.binary(BinaryOp::Multiply, number(7)), b),
            // Each key comes three times with the same spaces, and then with others.
            "k" if self.style.has_padded_keys => {
                let count = modulo(id.clone().binary(BinaryOp::Divide, number(3 * k)), 3);
                let spaces = Expr::call("repeat", vec![Expr::text(" "), count]);
                Expr::Cast(Box::new(concat(key(id), spaces)), Type::Char(None))
            }
            "k" => key(id),
            "pad" => repeat("x", self.pad_length),
            "flag" => modulo(id, 2).compare(CompareOp::Eq, number(0)),
            "n" => Expr::call(
                "round",
                vec![Expr::Cast(Box::new(modulo(id.clone(), 5)), Type::Numeric(None)), modulo(id, 3)],
            ),
            "code" => text_of(modulo(id, 12)),
            "name" => concat(Expr::text("Name"), text_of(modulo(id, 6))),
            "at" => {
                Expr::Cast(Box::new(concat(Expr::text("2026-01-1"), text_of(modulo(id, 9)))), Type::Timestamp)
            }
            "tags" => Expr::Array(vec![modulo(id.clone(), 3), modulo(id, 5)]),
            "doc" => Expr::call(
                "jsonb_build_object",
                vec![Expr::text("name"), text_of(modulo(id.clone(), 4)), Expr::text("n"), id],
            ),
            _ => number(0),
        }
    }

    /// An id that probably exists. Low ones come up more often, so that sessions meet on the same rows.
    pub(super) fn some_id(&self, choices: &mut dyn Choices) -> u32 {
        if let Some(id) = self.aimed_id(2, choices) {
            return id;
        }
        if choices.one_in(3) { choices.scaled(self.rows.min(8)) } else { choices.between(1, self.next_id) }
    }

    /// A condition on `key`, which is a column or an index's expression.
    fn condition_on(&self, key: &Expr, method: IndexMethod, choices: &mut dyn Choices) -> Expr {
        let low = self.some_id(choices);
        let high = low + choices.scaled(self.next_id);
        let at = |id: u32| match key {
            Expr::Column { name, .. } => self.value_of(name, number(id)),
            Expr::Binary(BinaryOp::JsonFieldText, ..) => Expr::text((id % 4).to_string()),
            Expr::Call(_) => Expr::text(format!("name{}", id % 6)),
            Expr::Binary(BinaryOp::Add, ..) => number(id % 5),
            _ => number(id / 10 * 10),
        };
        let operand = || Box::new(key.clone());
        match (method, choices.below(12)) {
            (IndexMethod::Gin, _) if *key == Expr::column("tags") => {
                key.clone().binary(BinaryOp::Contains, Expr::Array(vec![number(low % 5)]))
            }
            (IndexMethod::Gin, 0..=5) if self.long.is_some() => {
                key.clone().binary(BinaryOp::Contains, at(low))
            }
            (IndexMethod::Gin, _) => key.clone().binary(
                BinaryOp::Contains,
                Expr::call("jsonb_build_object", vec![Expr::text("name"), Expr::text((low % 4).to_string())]),
            ),
            (IndexMethod::Hash, _) | (_, 0..=3) => key.clone().compare(CompareOp::Eq, at(low)),
            (_, 4..=6) => Expr::Between {
                operand: operand(),
                negated: false,
                low: Box::new(at(low)),
                high: Box::new(at(high)),
            },
            (_, 7) => key.clone().compare(choices.pick(&[CompareOp::Ge, CompareOp::Gt]), at(low)),
            (_, 8) => key.clone().compare(choices.pick(&[CompareOp::Le, CompareOp::Lt]), at(low)),
            (_, 9) => {
                Expr::In { operand: operand(), negated: false, list: vec![at(low), at(high), at(low + 1)] }
            }
            (_, 10) => Expr::Is { operand: operand(), negated: !choices.one_in(3), test: IsTest::Null },
            _ if choices.one_in(2) => key.clone().compare(CompareOp::Ge, at(0)),
            _ if *key == Expr::column("name") || *key == Expr::column("code") => {
                let prefix = Expr::call("left", vec![at(low), number(choices.scaled(5))]);
                key.clone().binary(BinaryOp::Like, prefix.binary(BinaryOp::Concat, Expr::text("%")))
            }
            _ => {
                let op = choices.pick(&[CompareOp::Eq, CompareOp::Lt, CompareOp::Ge]);
                key.clone().compare(op, at(high)).binary(BinaryOp::Or, key.clone().compare(op, at(low)))
            }
        }
    }

    /// One TID, or a range of them that may be open at one end.
    fn tid_condition(&self, choices: &mut dyn Choices) -> Expr {
        let compare = |ops: &[CompareOp], choices: &mut dyn Choices| {
            let block = choices.below(self.rows / self.rows_per_page + 1);
            let tid = format!("({block},{})", choices.scaled(self.rows_per_page + 3) - 1);
            Expr::column("ctid").compare(choices.pick(ops), Expr::text(tid))
        };
        let (above, below) = ([CompareOp::Gt, CompareOp::Ge], [CompareOp::Lt, CompareOp::Le]);
        match choices.below(6) {
            0..=2 => compare(&[CompareOp::Eq], choices),
            3 => compare(&above, choices),
            4 => compare(&below, choices),
            _ => compare(&above, choices).binary(BinaryOp::And, compare(&below, choices)),
        }
    }

    pub(super) fn condition_for(&self, index: &CreateIndex, choices: &mut dyn Choices) -> Expr {
        let mut condition = self.condition_on(&index.keys[0].expr, index.method, choices);
        if let Some(second) = index.keys.get(1).filter(|_| choices.one_in(4)) {
            condition =
                condition.binary(BinaryOp::And, self.condition_on(&second.expr, index.method, choices));
        }
        within_predicate(index, condition)
    }

    pub(super) fn some_index(&self, choices: &mut dyn Choices) -> Option<&CreateIndex> {
        self.indexes.get(choices.below(self.indexes.len().max(1) as u32) as usize)
    }

    /// The first and last ids of the rows that sessions meet on.
    fn hot_ids(&self) -> Option<(u32, u32)> {
        let count = self.style.hot_rows?.min(self.rows);
        let first = self.first_hot.min(self.rows + 1 - count);
        Some((first, first + count - 1))
    }

    /// The WHERE clause of an UPDATE, which often goes back to the rows just inserted.
    pub(super) fn update_filter(&mut self, choices: &mut dyn Choices) -> Option<Expr> {
        match self.fresh.take().filter(|_| !self.style.has_few_rows() && !choices.one_in(3)) {
            Some((first, last)) => Some(id_range(first, last, false)),
            None => self.filter(self.some_index(choices), choices),
        }
    }

    /// The WHERE clause of a DELETE. Most leave something for the other statements to work on.
    pub(super) fn delete_filter(&self, choices: &mut dyn Choices) -> Option<Expr> {
        if self.style.theme == Theme::Locks
            || self.style.has_few_rows()
            || self.aimed_id(3, choices).is_some()
        {
            return Some(self.one_row(self.some_index(choices), choices));
        }
        let first = choices.between(1, self.next_id);
        let filter = match choices.below(8) {
            0..=6 if self.style.has_few_leaves() => self.much_of_an_index(choices),
            // A leaf is emptied only by neighbours in its index's order, or by most rows.
            _ if self.style.keys_per_leaf.is_some() && choices.one_in(3) => match self.some_index(choices) {
                Some(index) if choices.one_in(3) => self.condition_for(index, choices),
                _ => most_ids(choices),
            },
            0..=3 => id_range(first, first + choices.scaled(self.next_id / 2) - 1, false),
            4 | 5 => modulo(Expr::column("id"), choices.between(3, 9))
                .compare(CompareOp::Eq, number(choices.below(3))),
            _ => return self.filter(self.some_index(choices), choices),
        };
        let spare = |filter: Expr, (first, last)| filter.binary(BinaryOp::And, id_range(first, last, true));
        Some(self.hot_ids().into_iter().fold(filter, spare))
    }

    /// A condition for a run of neighbours in an index, or for most rows. Only those empty a leaf.
    fn much_of_an_index(&self, choices: &mut dyn Choices) -> Expr {
        let spared = most_ids(choices);
        let Some(key @ Expr::Column { name, .. }) = self.some_index(choices).map(|it| &it.keys[0].expr)
        else {
            return spared;
        };
        let value = self.value_of(name, number(choices.between(1, self.next_id)));
        let run = key.clone().compare(choices.pick(&[CompareOp::Le, CompareOp::Ge, CompareOp::Eq]), value);
        match choices.below(4) {
            0 => spared,
            1 => id_range(1, choices.between(self.next_id / 2, self.next_id), false),
            2 => run.binary(BinaryOp::And, spared),
            _ => run,
        }
    }

    /// The WHERE clause of a query.
    pub(super) fn query_filter(
        &self,
        index: Option<&CreateIndex>,
        choices: &mut dyn Choices,
    ) -> Option<Expr> {
        if choices.below(8) >= self.style.whole_reads {
            return self.filter(index, choices);
        }
        whole_index(index?)
    }

    /// The WHERE clause of a locking query, which often names one row as a foreign key's check does.
    pub(super) fn lock_filter(&self, choices: &mut dyn Choices) -> Option<Expr> {
        match choices.below(4) {
            0 => None,
            1 => self.filter(self.some_index(choices), choices),
            _ => Some(self.one_row(None, choices)),
        }
    }

    /// A condition that names one row, perhaps by its first value in `index` too.
    fn one_row(&self, index: Option<&CreateIndex>, choices: &mut dyn Choices) -> Expr {
        let (first, last) = self.hot_ids().unwrap_or((1, self.next_id));
        let id = number(self.aimed_id(1, choices).unwrap_or_else(|| choices.between(first, last)));
        let by_id = Expr::column("id").compare(CompareOp::Eq, id.clone());
        match index.filter(|index| index.method != IndexMethod::Gin).map(|index| &index.keys[0].expr) {
            Some(key @ Expr::Column { name, .. }) if name != "id" && choices.one_in(2) => {
                key.clone().compare(CompareOp::Eq, self.value_of(name, id)).binary(BinaryOp::And, by_id)
            }
            _ => by_id,
        }
    }

    /// A WHERE clause, usually one that `index` can serve.
    fn filter(&self, index: Option<&CreateIndex>, choices: &mut dyn Choices) -> Option<Expr> {
        let on_index = |index: Option<&CreateIndex>, choices: &mut dyn Choices| match index {
            Some(index) => self.condition_for(index, choices),
            None => self.condition_on(&Expr::column("id"), IndexMethod::Btree, choices),
        };
        if self.style.has_few_rows() && !choices.one_in(4) {
            return Some(self.one_row(None, choices));
        }
        if self.is_tiny() && choices.one_in(2) {
            return index.and_then(whole_index);
        }
        if choices.below(8) < self.style.single_rows {
            return Some(self.one_row(index, choices));
        }
        let some_ids = |choices: &mut dyn Choices| {
            modulo(Expr::column("id"), choices.between(2, 5)).compare(CompareOp::Eq, number(choices.below(2)))
        };
        if choices.one_in(self.style.joined_conditions) {
            let join = choices.pick(&[BinaryOp::And, BinaryOp::Or]);
            return Some(on_index(index, choices).binary(join, on_index(self.some_index(choices), choices)));
        }
        Some(match choices.below(18) {
            0..=11 => on_index(index, choices),
            12 | 13 => on_index(None, choices),
            14 => on_index(index, choices).binary(BinaryOp::And, some_ids(choices)),
            15 => some_ids(choices),
            16 => self.tid_condition(choices),
            _ => return None,
        })
    }

    /// One entry of a SET list.
    pub(super) fn assignment(&self, column: &str, choices: &mut dyn Choices) -> Assignment {
        let own = || Expr::column(column);
        if let Some(long) = self.long.as_ref().filter(|_| column == BODY && choices.one_in(2)) {
            return set(column, long.any_body(choices));
        }
        set(
            column,
            match (column, choices.below(8)) {
                ("pad" | BODY, 7) if choices.one_in(2) => {
                    Expr::call("coalesce", vec![own(), Expr::text("none")])
                }
                (_, 7) => own(),
                ("id", 0..=2) => own().binary(BinaryOp::Add, number(choices.scaled(self.next_id * 2))),
                ("id", _) => number(self.some_id(choices) + choices.below(2) * self.next_id),
                (_, 6) => Expr::Literal(Literal::Null),
                ("v", _) => modulo(own().binary(BinaryOp::Add, number(1)), 5),
                // The halves of a bigint are folded together for its hash code, so this keeps that.
                ("b", 4) if self.columns.iter().any(|it| it.name == "b" && it.ty == Type::Int8) => {
                    modulo(own(), 100).binary(BinaryOp::Multiply, Expr::int(1 << 32))
                }
                ("n", 0..=2) => Expr::call("round", vec![own(), number(choices.below(3))]),
                ("tags", 0..=2) => {
                    Expr::Array([5, 3].map(|divisor| modulo(Expr::column("id"), divisor)).into())
                }
                ("a" | "b", 0..=2) => {
                    own().binary(choices.pick(&[BinaryOp::Add, BinaryOp::Subtract]), number(1))
                }
                ("pad", 0..=5) if self.style.has_few_rows() && !choices.one_in(4) => {
                    repeat("y", self.full_pad_length)
                }
                ("pad", 0..=4) => repeat("y", self.pad_length * choices.below(9) / 4),
                ("doc", 0..=2) => Expr::call(
                    "jsonb_set",
                    vec![
                        own(),
                        Expr::text(choices.pick(&["{n}", "{n}", "{name}"])),
                        Expr::text(choices.below(9).to_string()),
                    ],
                ),
                ("k", 0..=2) if self.style.has_padded_keys => {
                    text_of(own()).binary(BinaryOp::Concat, repeat(" ", choices.below(3)))
                }
                ("name", 0..=2) => Expr::call("upper", vec![own()]),
                (_, 3) => self.value_of(column, Expr::column("id").binary(BinaryOp::Add, number(1))),
                _ => self.value_of(column, number(self.some_id(choices))),
            },
        )
    }
}
