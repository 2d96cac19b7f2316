Parameters:
  Stage:
    Type: String
    Default: dev
    AllowedValues: [dev, prod]
Resources:
  Logs:
    Type: AWS::S3::Bucket
  Database:
    Type: AWS::Glue::Database
    Properties:
      CatalogId: !Ref AWS::AccountId
      DatabaseInput:
        Name: !Sub site_${Stage}
  Requests:
    Type: AWS::Glue::Table
    Properties:
      CatalogId: !Ref AWS::AccountId
      DatabaseName: !Ref Database
      TableInput:
        Name: requests
        TableType: EXTERNAL_TABLE
        PartitionKeys:
          - {Name: day, Type: string}
        Parameters:
          projection.enabled: true
          projection.day.type: date
          projection.day.format: yyyy/MM/dd
          projection.day.range: 2026/01/01,NOW
          storage.location.template: !Sub s3://${Logs}/requests/${!day}/
        StorageDescriptor:
          Location: !Sub s3://${Logs}/requests/
          InputFormat: org.apache.hadoop.mapred.TextInputFormat
          OutputFormat: org.apache.hadoop.hive.ql.io.HiveIgnoreKeyTextOutputFormat
          SerdeInfo:
            SerializationLibrary: org.openx.data.jsonserde.JsonSerDe
          Columns:
            - {Name: path, Type: string}
            - {Name: status, Type: int}
Outputs:
  Table:
    Value: !GetAtt Requests.Id
