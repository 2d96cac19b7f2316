const { Glue, GlueClient, paginateGetPartitions } = require("@aws-sdk/client-glue");

async function main() {
  const glue = new Glue({});
  const hours = [];
  const listing = { DatabaseName: "lake", TableName: "events", Expression: "hour < 3" };
  for await (const page of paginateGetPartitions({ client: new GlueClient({}), pageSize: 2 }, listing)) {
    hours.push(...page.Partitions.map((partition) => partition.Values[0]));
  }
  const update = () => glue.updateTable({ DatabaseName: "lake", TableInput: { Name: "events" }, VersionId: "0" });
  await update();
  const stale = await update().catch((error) => error.name);
  const { Table } = await glue.getTable({ DatabaseName: "lake", Name: "events" });
  console.log(JSON.stringify({ hours, version: Table.VersionId, stale }));
}

main();
