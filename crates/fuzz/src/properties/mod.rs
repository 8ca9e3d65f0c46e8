//! Seeded properties. A failure names its seed, and `UNDERPIN_PROPERTY_SEEDS` asks for more of them.

mod conversions;
mod expressions;
mod text;

use rand::SeedableRng;
use rand::rngs::StdRng;
use underpin_values::Value;

use crate::configuration::evaluate;

fn for_each_seed(property: impl Fn(&mut StdRng)) {
    let seeds = std::env::var("UNDERPIN_PROPERTY_SEEDS").map_or(300, |text| text.parse().unwrap());
    for seed in 0..seeds {
        let check = || property(&mut StdRng::seed_from_u64(seed));
        let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(check));
        assert!(outcome.is_ok(), "the property fails for seed {seed}");
    }
}

/// The value of an expression that may read `a_b.c.id`, which is an unknown string.
fn value_of(expression: &str) -> Value {
    let file = format!(
        "resource \"a_b\" \"c\" {{}}\noutput \"x\" {{\n  sensitive = true\n  value = [{expression}]\n}}\n"
    );
    output_of("main.tf", &file).elements()[0].clone()
}

fn output_of(name: &str, file: &str) -> Value {
    let outputs = evaluate(&[(name, file.as_bytes())]);
    let outputs = outputs.unwrap_or_else(|errors| panic!("{}\n{file}", errors[0]));
    outputs["x"].value.clone()
}
