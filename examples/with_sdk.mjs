import { CreateDatabaseCommand, GetDatabaseCommand, GlueClient } from "@aws-sdk/client-glue";
import { open } from "gluestore";

const store = open(); // or open("lake.gluestore")
const glue = new GlueClient(store.clientConfig);

await glue.send(new CreateDatabaseCommand({ DatabaseInput: { Name: "lake" } }));
console.log((await glue.send(new GetDatabaseCommand({ Name: "lake" }))).Database.Name);
await store.close();
