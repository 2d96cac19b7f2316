#include <assert.h>
#include <string.h>

#include "gluestore.h"

static GluestoreReply reply;

static void expect(int32_t status, int32_t expected, const char *text) {
  assert(status == expected && strstr(reply.data, text) && strlen(reply.data) == reply.len);
  gluestore_free(&reply);
  gluestore_free(&reply);
}

int main(void) {
  GluestoreStore *store;
  const char *create = "{\"DatabaseInput\": {\"Name\": \"lake\"}}";
  const uint8_t *body = (const uint8_t *)create;

  expect(gluestore_open(NULL, NULL, NULL, &reply), 400, "store is null");
  expect(gluestore_open(NULL, "{\"region\": 1}", &store, &reply), 400, "options are not valid");
  expect(gluestore_open("/", NULL, &store, &reply), 500, "NotAStore");
  expect(gluestore_call(store, "GetDatabases", NULL, NULL, 0, &reply), 400, "store is null");

  expect(gluestore_open(NULL, "{\"strict\": true}", &store, &reply), 200, "{}");
  assert(gluestore_call(store, "AWSGlue.CreateDatabase", NULL, body, strlen(create), NULL) == 200);
  expect(gluestore_call(store, "GetDatabases", NULL, NULL, 0, &reply), 200, "\"lake\"");
  expect(gluestore_call(store, "CreateDatabase", NULL, body, 5, &reply), 400, "SerializationException");
  expect(gluestore_call(store, "CreateDatabase", NULL, NULL, 5, &reply), 400, "body is null");
  expect(gluestore_call(store, "\xff", NULL, NULL, 0, &reply), 400, "not UTF-8");
  expect(gluestore_close(store, &reply), 200, "{}");
  assert(gluestore_close(NULL, NULL) == 200);
  gluestore_free(NULL);
  return 0;
}
