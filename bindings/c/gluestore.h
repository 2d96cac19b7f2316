/* The C interface of gluestore. */

#ifndef GLUESTORE_H
#define GLUESTORE_H

/* This file is generated from src/lib.rs by `UPDATE_HEADER=1 cargo test -p gluestore-c`. */

#include <stddef.h>
#include <stdint.h>

/**
 * An open store. Any number of threads may call it at once.
 */
typedef struct GluestoreStore GluestoreStore;

/**
 * JSON in UTF-8, which the caller releases with `gluestore_free`. A zero byte follows it, and `len` does not count that.
 */
typedef struct GluestoreReply {
  char *data;
  size_t len;
} GluestoreReply;

#ifdef __cplusplus
extern "C" {
#endif // __cplusplus

/**
 * Opens or creates the store at `path`, or makes one in memory if `path` is null. `options` is a JSON object, or null.
 *
 * Like every call here it returns an HTTP status, which is 200 for success, and fills `reply` unless that is null.
 * After a failure `reply` has `__type` and `Message`, and `*store` is null.
 *
 * # Safety
 *
 * Each string ends with a zero byte, and `store` and `reply` can be written to.
 */
int32_t gluestore_open(const char *path,
                       const char *options,
                       struct GluestoreStore **store,
                       struct GluestoreReply *reply);

/**
 * Answers one request to Glue or Lake Formation. A write is durable when this returns.
 *
 * `operation` is a name such as `GetTable`, the request's `X-Amz-Target` header, or for Lake Formation its path.
 * `authorization` is its `Authorization` header, or null. It is not verified, and only gives the region and, if the
 * access key has 12 digits, the account. `body` is `body_len` bytes of JSON. Send the status and `reply` back as they are.
 *
 * # Safety
 *
 * `store` is open, each string ends with a zero byte, `body` has that many bytes, and `reply` can be written to.
 */
int32_t gluestore_call(const struct GluestoreStore *store,
                       const char *operation,
                       const char *authorization,
                       const uint8_t *body,
                       size_t body_len,
                       struct GluestoreReply *reply);

/**
 * Releases a reply and empties it. A null or empty one is left alone.
 *
 * # Safety
 *
 * `reply` is as a call filled it, or is empty.
 */
void gluestore_free(struct GluestoreReply *reply);

/**
 * Closes a store and releases it, also if this fails. A null store is left alone.
 *
 * # Safety
 *
 * No other call on `store` is under way or follows, and `reply` can be written to.
 */
int32_t gluestore_close(struct GluestoreStore *store, struct GluestoreReply *reply);

#ifdef __cplusplus
}  // extern "C"
#endif  // __cplusplus

#endif  /* GLUESTORE_H */
