#!/bin/sh
# Prints what the store in the working folder holds, as expected.txt has it.
set -e
for revision in first 3 6; do
    gluestore fingerprint --at "$revision"
    catalog-dump --versions --format ndjson --at "$revision"
done
gluestore log
gluestore retention
