#!/bin/sh
# Writes an authority's certificate, and a key and certificate for all members of one cluster, into
# a new folder. The authority's key is thrown away, so no other certificate can ever join.
set -eu
folder=${1:?Usage: make-keys.sh NEW_FOLDER}
umask 077
mkdir -- "$folder"
cd -- "$folder"
trap 'rm -f ca.key ca.srl tls.csr extensions' EXIT

curve="-newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes"
openssl req -x509 $curve -days 730 -subj /CN=dscan-authority -keyout ca.key -out ca.crt \
  -addext keyUsage=critical,keyCertSign
openssl req -new $curve -subj /CN=dscan -keyout tls.key -out tls.csr
printf '%s\n' basicConstraints=CA:FALSE extendedKeyUsage=serverAuth,clientAuth \
  authorityKeyIdentifier=keyid >extensions
openssl x509 -req -days 730 -in tls.csr -CA ca.crt -CAkey ca.key -CAcreateserial \
  -extfile extensions -out tls.crt
