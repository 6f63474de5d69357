#!/bin/sh
# Makes the stores in this folder with the tools that users make theirs with. They protect nothing.
set -eu
rm -f ./*.pem ./*.jks ./*.p12
new="openssl req -x509 -days 36500 -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256"
$new -subj /CN=authority -keyout ca.key -out ca.pem
$new -subj /CN=server -keyout server.key -out server.crt -CA ca.pem -CAkey ca.key \
  -addext basicConstraints=CA:false -addext subjectAltName=DNS:localhost,IP:127.0.0.1
cat ca.pem server.key server.crt >server.pem
{ openssl pkcs8 -topk8 -in server.key -passout pass:key-secret; cat server.crt ca.pem; } >server-aes.pem
{ openssl pkcs8 -topk8 -in server.key -passout pass:key-secret -v1 PBE-SHA1-3DES; cat server.crt ca.pem; } >server-3des.pem
openssl pkcs12 -export -name server -inkey server.key -in server.crt -certfile ca.pem -passout pass:store-secret -out server.p12
keytool -importkeystore -srckeystore server.p12 -srcstorepass store-secret -srcalias server \
  -destkeystore server.jks -deststoretype JKS -deststorepass store-secret -destkeypass key-secret
cp server.p12 both.p12
trust="keytool -importcert -noprompt -alias authority -file ca.pem -storepass store-secret"
$trust -keystore trust.jks -storetype JKS
$trust -keystore trust.p12 -storetype PKCS12
$trust -keystore both.p12 -storetype PKCS12
rm ca.key server.key server.crt
