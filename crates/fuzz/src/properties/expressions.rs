//! Random expressions, against a model that shares no code with the parser or the evaluator.

use rand::RngExt;
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use underpin_values::Value;

use super::{for_each_seed, value_of};

/// Booleans are 0 and 1 in here.
enum Tree {
    Leaf(i64, Sort),
    Not(Box<Tree>),
    Negate(Box<Tree>),
    Binary(Box<Tree>, &'static str, Box<Tree>),
    Choice(Box<[Tree; 3]>),
    Pick(Vec<Tree>, usize),
}

#[derive(Clone, Copy, PartialEq)]
enum Sort {
    Number,
    Bool,
}

const ATOM: u8 = 8;
const UNARY: u8 = 7;

fn precedence(operator: &str) -> u8 {
    match operator {
        "*" => 6,
        "+" | "-" => 5,
        "<" | "<=" | ">" | ">=" => 4,
        "==" | "!=" => 3,
        "&&" => 2,
        _ => 1,
    }
}

impl Tree {
    fn draw(dice: &mut StdRng, sort: Sort, depth: u8) -> Tree {
        let kind = if depth == 0 {
            0
        } else {
            dice.random_range(0..8)
        };
        let (count, operands, operators): (_, _, &[_]) = match (sort, kind % 2) {
            (Sort::Number, _) => (9, Sort::Number, &["+", "-", "*"]),
            (Sort::Bool, 0) => (2, Sort::Bool, &["&&", "||", "==", "!="]),
            (Sort::Bool, _) => (2, Sort::Number, &["<", "<=", ">", ">=", "==", "!="]),
        };
        let (leaf, index) = (dice.random_range(0..count), dice.random_range(0..2));
        let operator = operators.choose(dice).unwrap();
        let mut part = |sort| Tree::draw(dice, sort, depth - 1);
        match kind {
            0 => Tree::Leaf(leaf, sort),
            1 if sort == Sort::Bool => Tree::Not(part(sort).into()),
            1 => Tree::Negate(part(sort).into()),
            2 => Tree::Choice([part(Sort::Bool), part(sort), part(sort)].into()),
            3 => Tree::Pick(vec![part(sort), part(sort)], index),
            _ => Tree::Binary(part(operands).into(), operator, part(operands).into()),
        }
    }

    fn model(&self) -> i64 {
        match self {
            Tree::Leaf(value, _) => *value,
            Tree::Not(operand) => 1 - operand.model(),
            Tree::Negate(operand) => -operand.model(),
            Tree::Choice(parts) => parts[2 - parts[0].model() as usize].model(),
            Tree::Pick(elements, index) => elements[*index].model(),
            Tree::Binary(left, operator, right) => {
                let (left, right) = (left.model(), right.model());
                match *operator {
                    "+" => left + right,
                    "-" => left - right,
                    "*" | "&&" => left * right,
                    "||" => left.max(right),
                    "<" => (left < right).into(),
                    "<=" => (left <= right).into(),
                    ">" => (left > right).into(),
                    ">=" => (left >= right).into(),
                    "==" => (left == right).into(),
                    _ => (left != right).into(),
                }
            }
        }
    }

    /// Changes the value of one leaf, counted from the left.
    fn alter(&mut self, leaf: &mut isize) {
        match self {
            Tree::Leaf(value, _) => {
                *value ^= i64::from(*leaf == 0);
                *leaf -= 1;
            }
            Tree::Not(operand) | Tree::Negate(operand) => operand.alter(leaf),
            Tree::Binary(left, _, right) => [left, right].into_iter().for_each(|it| it.alter(leaf)),
            Tree::Choice(parts) => parts.iter_mut().for_each(|it| it.alter(leaf)),
            Tree::Pick(parts, _) => parts.iter_mut().for_each(|it| it.alter(leaf)),
        }
    }
}

/// Writes a tree with only the parentheses that it needs, and random space and comments.
struct Printer<'a> {
    dice: &'a mut StdRng,
    leaves: isize,
    /// A leaf's number, and what to make of its text.
    disguise: (isize, fn(String, Sort) -> String),
}

impl Printer<'_> {
    fn print(&mut self, tree: &Tree, at_least: u8) -> String {
        let gap = *[" ", "  ", "\t", "\n", " /* ) */ ", " # ]\n", " // \"\r\n"]
            .choose(self.dice)
            .unwrap();
        let (own, text) = match tree {
            Tree::Leaf(value, sort) => (ATOM, self.leaf(*value, *sort)),
            Tree::Not(operand) => (UNARY, format!("!{}", self.print(operand, UNARY))),
            Tree::Negate(operand) => (UNARY, format!("-{}", self.print(operand, UNARY))),
            Tree::Binary(left, operator, right) => {
                let own = precedence(operator);
                let (left, right) = (self.print(left, own), self.print(right, own + 1));
                (own, format!("{left}{gap}{operator}{gap}{right}"))
            }
            Tree::Choice(parts) => {
                let test = self.print(&parts[0], 1);
                let (yes, no) = (self.print(&parts[1], 0), self.print(&parts[2], 0));
                (0, format!("{test}{gap}?{gap}{yes} : {no}"))
            }
            Tree::Pick(elements, index) => {
                let (first, second) = (self.print(&elements[0], 0), self.print(&elements[1], 0));
                (
                    ATOM,
                    format!("[for e in [{first},{gap}{second}] : e][{index}]"),
                )
            }
        };
        if own < at_least {
            format!("({text})")
        } else {
            text
        }
    }

    fn leaf(&mut self, value: i64, sort: Sort) -> String {
        let text = match sort {
            Sort::Number => value.to_string(),
            Sort::Bool => (value == 1).to_string(),
        };
        self.leaves += 1;
        match self.disguise {
            (leaf, disguise) if leaf == self.leaves - 1 => disguise(text, sort),
            _ => text,
        }
    }
}

/// A tree's value with one leaf disguised, and the model's answers for two values of that leaf.
fn trial(dice: &mut StdRng, disguise: fn(String, Sort) -> String) -> (Value, [i64; 2]) {
    let sort = *[Sort::Number, Sort::Bool].choose(dice).unwrap();
    let mut tree = Tree::draw(dice, sort, 4);
    let mut leaf = dice.random_range(0..4i8).into();
    let mut printer = Printer {
        dice,
        leaves: 0,
        disguise: (leaf, disguise),
    };
    let (value, first) = (value_of(&printer.print(&tree, 0)), tree.model());
    tree.alter(&mut leaf);
    (value, [first, tree.model()])
}

fn as_integer(value: &Value) -> Option<i64> {
    let value = value.unmarked();
    value.as_i64().or(value.as_bool().map(i64::from))
}

#[test]
fn precedence_and_values_follow_the_model_however_the_text_is_spaced() {
    for_each_seed(|dice| {
        let (value, [expected, _]) = trial(dice, |text, _| text);
        assert_eq!(as_integer(&value), Some(expected));
    });
}

#[test]
fn a_result_is_known_only_if_the_unknown_cannot_change_it() {
    for_each_seed(|dice| {
        let (value, possible) = trial(dice, |_, sort| match sort {
            Sort::Number => "tonumber(a_b.c.id)".to_owned(),
            Sort::Bool => "tobool(a_b.c.id)".to_owned(),
        });
        assert!(value.is_unknown() || possible.map(Some) == [as_integer(&value); 2]);
    });
}

#[test]
fn a_result_that_a_secret_can_change_is_secret() {
    for_each_seed(|dice| {
        let (value, [expected, other]) = trial(dice, |text, _| format!("sensitive({text})"));
        assert_eq!(as_integer(&value), Some(expected));
        assert!(value.is_sensitive() || expected == other);
    });
}
