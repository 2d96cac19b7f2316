terraform {
  required_providers {
    aws = { source = "registry.terraform.io/hashicorp/aws" }
  }
}

# AWS_ENDPOINT_URL sends every service to the server.
provider "aws" {}

resource "aws_glue_catalog_database" "lake" {
  name = "lake"
  tags = { team = "data" }
}

resource "aws_glue_catalog_table" "events" {
  database_name = aws_glue_catalog_database.lake.name
  name          = "events"
  table_type    = "EXTERNAL_TABLE"
  parameters    = { classification = "parquet" }

  partition_keys {
    name = "dt"
    type = "string"
  }
  storage_descriptor {
    location = "s3://example-lake/events/"
    columns {
      name = "id"
      type = "bigint"
    }
    ser_de_info {
      serialization_library = "org.apache.hadoop.hive.ql.io.parquet.serde.ParquetHiveSerDe"
    }
  }
}

resource "aws_glue_partition" "first" {
  database_name    = aws_glue_catalog_database.lake.name
  table_name       = aws_glue_catalog_table.events.name
  partition_values = ["2026-08-01"]
}

resource "aws_glue_partition_index" "by_day" {
  database_name = aws_glue_catalog_database.lake.name
  table_name    = aws_glue_catalog_table.events.name
  partition_index {
    index_name = "by_day"
    keys       = ["dt"]
  }
}

resource "aws_glue_user_defined_function" "mask" {
  # The provider reads this back but does not compute it, so without it every plan replaces the function.
  catalog_id    = aws_glue_catalog_database.lake.catalog_id
  database_name = aws_glue_catalog_database.lake.name
  name          = "mask"
  class_name    = "com.example.Mask"
  owner_name    = "data"
  owner_type    = "GROUP"
}
