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

resource "aws_glue_job" "etl" {
  name              = "etl"
  role_arn          = "arn:aws:iam::123456789012:role/etl"
  glue_version      = "4.0"
  worker_type       = "G.1X"
  number_of_workers = 2
  default_arguments = { "--stage" = "dev" }
  tags              = { team = "data" }
  command {
    script_location = "s3://example-lake/etl.py"
  }
}

resource "aws_glue_classifier" "csv" {
  name = "csv"
  csv_classifier {
    delimiter = ";"
  }
}

resource "aws_glue_crawler" "events" {
  name          = "events"
  role          = "crawler"
  database_name = aws_glue_catalog_database.lake.name
  schedule      = "cron(0 1 * * ? *)"
  classifiers   = [aws_glue_classifier.csv.name]
  s3_target {
    path = "s3://example-lake/events/"
  }
}

resource "aws_glue_workflow" "nightly" {
  name = "nightly"
}

resource "aws_glue_trigger" "start" {
  name          = "start"
  type          = "ON_DEMAND"
  workflow_name = aws_glue_workflow.nightly.name
  actions {
    crawler_name = aws_glue_crawler.events.name
  }
}

resource "aws_glue_trigger" "after_crawl" {
  name          = "after-crawl"
  type          = "CONDITIONAL"
  workflow_name = aws_glue_workflow.nightly.name
  predicate {
    conditions {
      crawler_name = aws_glue_crawler.events.name
      crawl_state  = "SUCCEEDED"
    }
  }
  actions {
    job_name = aws_glue_job.etl.name
  }
}

resource "aws_glue_connection" "orders" {
  name                  = "orders"
  connection_properties = { JDBC_CONNECTION_URL = "jdbc:mysql://db/orders", USERNAME = "u", PASSWORD = "p" }
}

resource "aws_glue_registry" "shop" {
  registry_name = "shop"
}

resource "aws_glue_schema" "order" {
  schema_name       = "order"
  registry_arn      = aws_glue_registry.shop.arn
  data_format       = "AVRO"
  compatibility     = "BACKWARD"
  schema_definition = jsonencode({ type = "record", name = "Order", fields = [] })
}
