import awswrangler as wr


def test_awswrangler(glue):
    names = {"database": "lake", "table": "web_events"}
    path = "s3://example-lake/events/"
    wr.catalog.create_parquet_table(**names, path=path, columns_types={"id": "bigint"}, partitions_types={"n": "int"})
    wr.catalog.add_parquet_partitions(**names, partitions_values={f"{path}n={n}/": [str(n)] for n in range(150)})
    assert wr.catalog.get_partitions(**names, expression="n > 148") == {f"{path}n=149/": ["149"]}

    wr.catalog.add_column(**names, column_name="page", column_type="string", column_comment="")
    assert wr.catalog.get_table_types(**names) == {"id": "bigint", "page": "string", "n": "int"}
    assert wr.catalog.get_table_number_of_versions(**names) == 2
    assert [table["Name"] for table in wr.catalog.get_tables(name_suffix="events")] == ["web_events"]
    assert [table["Name"] for table in wr.catalog.search_tables("page")] == ["web_events"]
    assert len(wr.catalog.delete_all_partitions(**names)) == 150
    assert wr.catalog.get_partitions(**names) == {}
    assert [wr.catalog.delete_table_if_exists(**names) for _ in range(2)] == [True, False]
