//! Filters against a brute-force evaluation that shares no code with them, and the language's edges.

use fastrand::Rng;
use gluestore::model::Partition;
use gluestore::{Catalog, ErrorKind};

use crate::support::{empty, fill, keyed, kind, values};

const NULL: &str = "__HIVE_DEFAULT_PARTITION__";
const NAMES: [&str; 4] = ["s", "n", "d", "m"];

fn pool(key: usize) -> &'static [&'static str] {
    match key {
        0 => &["", "a", "ab", "abc", "b", "B", "o'k", "é", "10", "9", NULL],
        1 => &["-300", "-1", "0", "7", "07", "9", "10", "256", "70000", "seven", NULL],
        2 => &["2025-12-31", "2026-01-02", "2026-1-2", "2026-01-10", "2026-11-01", "soon", NULL],
        _ => &["-2.5", "0", "0.25", "1.5", "1.50", "12", NULL],
    }
}

#[derive(PartialEq, PartialOrd)]
enum Typed {
    Text(String),
    Numbers(Vec<f64>),
}

fn typed(data_type: &str, text: &str) -> Option<Typed> {
    let numbers: Option<Vec<f64>> = match data_type {
        "string" => return Some(Typed::Text(text.to_owned())),
        "date" => text.split('-').map(|part| part.parse().ok()).collect(),
        _ => text.parse().ok().map(|number| vec![number]),
    };
    numbers.map(Typed::Numbers)
}

fn like(text: &[char], pattern: &[char]) -> bool {
    match pattern {
        [] => text.is_empty(),
        ['%', rest @ ..] => (0..=text.len()).any(|skipped| like(&text[skipped..], rest)),
        [wanted, rest @ ..] => {
            text.first().is_some_and(|first| first == wanted || *wanted == '_') && like(&text[1..], rest)
        }
    }
}

/// SQL's three values: `None` is unknown.
type Truth = Box<dyn Fn(&[&str]) -> Option<bool>>;

fn random_test(random: &mut Rng, types: [&'static str; 4]) -> (String, Truth) {
    let key = random.usize(..4);
    let (name, data_type, negated) = (NAMES[key], types[key], random.u8(..4) == 0);
    let fitting: Vec<&str> =
        pool(key).iter().copied().filter(|text| *text != NULL && typed(data_type, text).is_some()).collect();
    let [a, b, c] = [(); 3].map(|()| fitting[random.usize(..fitting.len())]);
    let [qa, qb, qc] = [a, b, c].map(|text| format!("'{}'", text.replace('\'', "''")));
    let (not, of) = (if negated { "NOT " } else { "" }, move |text: &str| typed(data_type, text));
    match random.u8(..8) {
        0 => (
            format!("{name} {not}IN ({qa}, {qb},{qc})"),
            Box::new(move |row| Some([a, b, c].map(of).contains(&Some(of(row[key])?)) != negated)),
        ),
        1 => (
            format!("{name} {not}BETWEEN {qa} AND {qb}"),
            Box::new(move |row| Some((of(a)?..=of(b)?).contains(&of(row[key])?) != negated)),
        ),
        2 => (format!("{name} IS {not}NULL"), Box::new(move |row| Some((row[key] == NULL) != negated))),
        3 if data_type == "string" => {
            let pattern = ["a%", "%b%", "_", "a_c", "%", "1%", "ab", "2026-0%"][random.usize(..8)];
            let chars = |text: &str| text.chars().collect::<Vec<_>>();
            (
                format!("{name} {not}LIKE '{pattern}'"),
                Box::new(move |row| Some(like(&chars(row[key]), &chars(pattern)) != negated)),
            )
        }
        _ => {
            let operator = ["=", "=", "<>", "!=", "<", "<=", ">", ">="][random.usize(..8)];
            let holds = move |row: &[&str]| {
                let order = of(row[key])?.partial_cmp(&of(a)?)?;
                Some(if operator == "!=" {
                    order.is_ne()
                } else {
                    operator.contains(["<", "=", ">"][(order as i8 + 1) as usize])
                })
            };
            (format!("{name} {operator} {qa}"), Box::new(holds))
        }
    }
}

fn random_filter(random: &mut Rng, types: [&'static str; 4], depth: u32) -> (String, Truth) {
    if depth == 0 || random.u8(..4) == 0 {
        return random_test(random, types);
    }
    let [(left, is_left), (right, is_right)] = [(); 2].map(|()| random_filter(random, types, depth - 1));
    if random.u8(..6) == 0 {
        return (format!("NOT ({left})"), Box::new(move |row| is_left(row).map(|holds| !holds)));
    }
    let decisive = random.bool();
    let joined = move |row: &[&str]| match [is_left(row), is_right(row)] {
        sides if sides.contains(&Some(decisive)) => Some(decisive),
        [left, right] => left.and(right),
    };
    (format!("({left} {} {right})", if decisive { "OR" } else { "and" }), Box::new(joined))
}

#[test]
fn every_filter_equals_a_brute_force_scan() {
    let (mut random, catalog) = (Rng::with_seed(7), empty());
    let keys = |types: [&'static str; 4]| NAMES.into_iter().zip(types).collect::<Vec<_>>();
    let typings = [["string", "int", "date", "decimal(5,2)"], ["string", "string", "string", "decimal(5,2)"]];
    fill(&catalog, &keys(typings[0]), []);
    let mut draw = || (0..4).map(|key| pool(key)[random.usize(..pool(key).len())]).collect::<Vec<_>>();
    let mut views = Vec::new();
    for types in typings {
        let changed = catalog.write(|tx| {
            tx.update_table("db", keyed("t", &keys(types)))?;
            tx.batch_add_partitions("db", "t", (0..900).map(|_| Partition::new(draw())))?;
            tx.batch_delete_partitions("db", "t", (0..500).map(|_| draw()))
        });
        changed.unwrap();
        views.push((catalog.view().unwrap(), types));
    }
    let mut indexed = 0;
    for (view, types) in &views {
        let all = values(view.partitions("db", "t"));
        for _ in 0..400 {
            let (filter, holds) = random_filter(&mut random, *types, 3);
            let query = || view.partitions("db", "t").filter(&filter).unwrap();
            let matches = |row: &&String| holds(&row.split('/').collect::<Vec<_>>()) == Some(true);
            let expected: Vec<String> = all.iter().filter(matches).cloned().collect();
            assert_eq!(values(query()), expected, "{filter}");

            let cut = random.usize(..all.len());
            let rest: Vec<String> = all[cut + 1..].iter().filter(matches).cloned().collect();
            assert_eq!(values(query().after(&all[cut].split('/').collect::<Vec<_>>())), rest, "{filter}");
            indexed += usize::from(!query().explain().unwrap().indexes.is_empty());
        }
    }
    assert!(indexed > 200, "only {indexed} filters used an index");
}

fn grid() -> Catalog {
    let catalog = empty();
    let cell = |number: u32| {
        Partition::new([
            (number / 200).to_string(),
            format!("r{:02}", number / 10 % 20),
            (number % 10).to_string(),
        ])
    };
    fill(&catalog, &[("day", "int"), ("region", "string"), ("hour", "int")], (0..30_000).map(cell));
    catalog
}

#[test]
fn the_planner_touches_little_more_than_it_returns() {
    let view = grid().view().unwrap();
    for (filter, index, matched) in [
        ("day = 7", None, 200),
        ("region = 'r03'", Some("region"), 1500),
        ("region LIKE 'r1%' AND day < 10", None, 1000),
        ("region LIKE 'r19%'", Some("region"), 1500),
        ("hour > 8", Some("hour"), 3000),
        ("hour BETWEEN 2 AND 3", Some("hour"), 6000),
        ("region IN ('r01', 'r17')", Some("region"), 3000),
        ("day = 0 OR region = 'r00'", Some("region"), 1690),
    ] {
        let found = view.partitions("db", "t").filter(filter).unwrap().explain().unwrap();
        assert_eq!((found.matched, found.total), (matched, 30_000), "{filter}");
        assert!(found.touched <= matched + 200, "{filter}: {found}");
        assert!(index.is_none_or(|index| found.indexes == [index]), "{filter}: {found}");
    }
}

#[test]
fn segments_split_a_listing_without_overlap() {
    let view = grid().view().unwrap();
    let query = || view.partitions("db", "t").filter("hour = 3").unwrap();
    let parts: Vec<_> = (0..4).map(|number| values(query().segment(number, 4).unwrap())).collect();
    assert!(parts.iter().all(|part| part.len() > 600));
    let (mut joined, mut whole) = (parts.concat(), values(query()));
    joined.sort();
    whole.sort();
    assert_eq!(joined, whole);
    assert_eq!(kind(query().segment(4, 4)), Some(ErrorKind::InvalidInput));
}

#[test]
fn an_int_key_orders_by_value_and_keeps_each_spelling() {
    let catalog = empty();
    fill(&catalog, &[("n", "int")], ["10", "07", "9", "7", "-2"].map(|n| Partition::new([n])));
    let view = catalog.view().unwrap();
    assert_eq!(values(view.partitions("db", "t")), ["-2", "7", "07", "9", "10"]);
    assert_eq!(values(view.partitions("db", "t").filter("n = 7").unwrap()), ["7", "07"]);
    assert_eq!(kind(view.partition("db", "t", &["007"])), Some(ErrorKind::NotFound));
}

#[test]
fn the_forms_that_engines_send_are_read() {
    let catalog = empty();
    let rows = [["2026-08-01", "2026-08-01 12:00:00", "1"], ["2026-08-02", "2026-08-02 00:00:00", "2"]];
    fill(&catalog, &[("dt", "date"), ("at", "timestamp"), ("order", "bigint")], rows.map(Partition::new));
    let view = catalog.view().unwrap();
    for filter in [
        "dt = 2026-08-02",
        "DT > DATE '2026-08-01'",
        "(`dt`) IN ('2026-08-02')",
        "\"dt\" = \"2026-08-02\"",
        "at >= '2026-08-01 12:00:00.5'",
        "order = 2L",
        "1 < order",
        "order = 1 AND order = 3 OR order = 2",
    ] {
        let found = view.partitions("db", "t").filter(filter).unwrap().to_vec().unwrap();
        assert_eq!(found.iter().map(|partition| &partition.values[2]).collect::<Vec<_>>(), ["2"], "{filter}");
    }
}

#[test]
fn a_bad_filter_is_an_error_at_its_position() {
    let catalog = empty();
    fill(&catalog, &[("n", "int"), ("s", "string")], [Partition::new(["1", "a"])]);
    let view = catalog.view().unwrap();
    let (deep, long) = (format!("{}n = 1", "(".repeat(5000)), format!("s = '{}'", "x".repeat(1 << 20)));
    for (filter, position) in [
        ("nope = 1", Some(0)),
        ("n = 'x'", Some(4)),
        ("n = 1 AND", Some(9)),
        ("s = 'é' garbage", Some(9)),
        ("s = 'open", Some(4)),
        ("n IN ()", Some(6)),
        ("s = eu", Some(4)),
        (&deep, Some(129)),
        (&long, None),
    ] {
        let error = view.partitions("db", "t").filter(filter).unwrap_err();
        assert_eq!((error.kind(), error.position()), (ErrorKind::InvalidInput, position), "{error}");
    }
}

#[test]
fn no_text_makes_the_parser_panic() {
    let catalog = empty();
    fill(&catalog, &[("n", "int"), ("s", "string"), ("m", "decimal")], [Partition::new(["1", "a", "1.5"])]);
    let (view, mut random) = (catalog.view().unwrap(), Rng::with_seed(1));
    let pieces = "n s m = < ( ) , ' \" ` \\ % é 1 - 1e99999 . NOT IN LIKE IS NULL AND OR BETWEEN 'a' DATE";
    let pieces: Vec<&str> = pieces.split(' ').chain([" "; 8]).collect();
    for _ in 0..20_000 {
        let filter: String = (0..random.usize(1..9)).map(|_| pieces[random.usize(..pieces.len())]).collect();
        match view.partitions("db", "t").filter(&filter) {
            Ok(query) => assert!(query.count().unwrap() <= 1),
            Err(error) => assert!(filter.is_char_boundary(error.position().unwrap()), "{filter}"),
        }
    }
}
