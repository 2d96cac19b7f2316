//! Partition projection. The clock stands at 2027-01-15T08:00:00Z.

use gluestore::governance::Estate;
use gluestore::model::Partition;
use gluestore::{Catalog, Result};

use crate::governed::found;
use crate::support::{empty, fill, keyed, values};

fn projecting(keys: &[(&str, &str)], settings: &str) -> Catalog {
    let (catalog, pairs) = (empty(), settings.split("; ").map(|pair| pair.split_once('=').unwrap()));
    let name = |name| {
        if name == "template" { "storage.location.template".to_owned() } else { format!("projection.{name}") }
    };
    let parameters = [("enabled", "true")].into_iter().chain(pairs).map(|(key, value)| (name(key), value));
    fill(&catalog, keys, [Partition::new(vec!["registered"; keys.len()])]);
    catalog
        .write(|tx| {
            tx.update_table(
                "db",
                keyed("t", keys).parameters(gluestore::model::Parameters::from_iter(parameters)),
            )
        })
        .unwrap();
    catalog
}

fn listed(catalog: &Catalog, filter: &str) -> Result<Vec<String>> {
    catalog
        .view()?
        .projected_partitions("db", "t", filter)?
        .take(9)
        .map(|found| Ok(found?.values.join("|")))
        .collect()
}

#[test]
fn each_kind_of_key_gives_its_values() {
    let cases = [
        ("string", "k.type=enum; k.values=us, eu,ap,us", "k <> 'eu'", "us ap"),
        ("int", "k.type=integer; k.range=-3,7; k.interval=5", "", "-3 2 7"),
        ("string", "k.type=INTEGER; k.range=0,23; k.digits=2", "k > '21'", "22 23"),
        ("string", "k.type=integer; k.range=1,12", "k < '2'", "1 10 11 12"),
        (
            "bigint",
            "k.type=integer; k.range=0,9000000000000000000",
            "k IN (5, 8000000000000000000)",
            "5 8000000000000000000",
        ),
        ("string", "k.type=date; k.format=yyyy; k.range=2026,NOW", "", "2026 2027"),
        (
            "date",
            "k.type=date; k.format=yyyy-MM-dd; k.range=NOW-1DAY, NOW + 1 DAYS",
            "",
            "2027-01-14 2027-01-15 2027-01-16",
        ),
        (
            "string",
            "k.type=date; k.format=yyyy/MM/dd'T'HH; k.range=2000/01/01T00,NOW; k.interval=6; k.interval.unit=HOURS",
            "k >= '2027/01/15'",
            "2027/01/15T00 2027/01/15T06",
        ),
        (
            "string",
            "k.type=date; k.format=d-M-yyyy; k.range=31-1-2024,31-3-2024; k.interval.unit=MONTHS",
            "",
            "31-1-2024 29-2-2024 31-3-2024",
        ),
        (
            "string",
            "k.type=date; k.format=yyyyMM; k.range=202601,202602; k.interval.unit=SECONDS",
            "",
            "202601 202602",
        ),
        (
            "date",
            "k.type=date; k.format=dd/MM/yyyy; k.range=30/12/2026,NOW",
            "k BETWEEN '2026-12-31' AND '2027-01-01'",
            "31/12/2026 01/01/2027",
        ),
        (
            "string",
            "k.type=integer; k.range=0,9000000000000; k.interval=5",
            "k IN ('5', '7', '010', '8000000000000')",
            "5 8000000000000",
        ),
        ("string", "k.type=injected", "k = 'b' OR k IN ('a')", "a b"),
        ("string", "enabled=false; k.type=enum; k.values=a", "", "registered"),
    ];
    for (data_type, settings, filter, expected) in cases {
        assert_eq!(
            listed(&projecting(&[("k", data_type)], settings), filter).unwrap().join(" "),
            expected,
            "{settings}"
        );
    }
}

#[test]
fn a_vast_product_is_expanded_lazily_and_never_stored() {
    let keys = [("a", "bigint"), ("who", "string"), ("b", "bigint")];
    let settings = "a.type=integer; a.range=0,999999999999; b.type=integer; b.range=0,999999999999; who.type=injected; template=s3://b/${who}/${a}-${b}/";
    let catalog = projecting(&keys, settings);
    assert_eq!(listed(&catalog, "who = 'x'").unwrap()[8], "0|x|8");
    assert_eq!(
        listed(&catalog, "who = 'x' AND ((a = 7 AND b = 1) OR (a = 70000000000 AND b = 2))").unwrap(),
        ["7|x|1", "70000000000|x|2"]
    );
    assert!(
        listed(&catalog, "a = 1 AND who LIKE 'x%'").unwrap_err().to_string().contains("\"who\" is injected")
    );
    let view = catalog.view().unwrap();
    assert_eq!(
        view.projected_partitions("db", "t", "who = 'x'").unwrap().next().unwrap().unwrap().location(),
        Some("s3://b/x/0-0/")
    );
    assert_eq!(values(view.partitions("db", "t")), ["registered/registered/registered"]);
}

#[test]
fn a_broken_configuration_is_an_error_and_a_finding() {
    for (settings, fault) in [
        ("other.type=enum", "projection.k.type is missing"),
        ("k.type=enum; k.values= ,", "projection.k.values is \",\""),
        ("k.type=integer; k.range=5,1", "projection.k.range is \"5,1\""),
        ("k.type=integer; k.range=1,5; k.interval=0", "projection.k.interval is \"0\""),
        ("k.type=date; k.format=YYYY-mm; k.range=NOW,NOW", "projection.k.format is"),
        ("k.type=date; k.format=yyyy/MM; k.range=2020-01,NOW", "projection.k.range is"),
        (
            "k.type=date; k.format=yyyy; k.range=2020,NOW; k.interval.unit=EONS",
            "projection.k.interval.unit is",
        ),
        (
            "k.type=injected; template=s3://b/",
            "storage.location.template must have a place for the key \"k\"",
        ),
        ("k.type=injected; template=s3://${k}/${j}", "storage.location.template has \"j\""),
    ] {
        let catalog = projecting(&[("k", "string")], settings);
        assert!(listed(&catalog, "").unwrap_err().to_string().contains(fault), "{settings}");
        let findings = found(&catalog, &Estate::of_catalog(&catalog).unwrap());
        assert!(
            findings.iter().any(|line| line.starts_with(&format!("projection-broken db.t {fault}"))),
            "{findings:?}"
        );
    }
}
