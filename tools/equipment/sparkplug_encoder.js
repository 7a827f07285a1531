// node sparkplug_encoder.js [GZIP|DEFLATE]: encodes the JSON payload on standard input with Eclipse Tahu, as hex.
const fs = require("node:fs");
const zlib = require("node:zlib");
const tahu = require("sparkplug-payload").get("spBv1.0");

const algorithm = process.argv[2];
let message = tahu.encodePayload(JSON.parse(fs.readFileSync(0)));
if (algorithm) {
  const body = algorithm === "GZIP" ? zlib.gzipSync(message) : zlib.deflateSync(message);
  const metrics = [{ name: "algorithm", type: "String", value: algorithm }];
  message = tahu.encodePayload({ uuid: "SPBV1.0_COMPRESSED", body, metrics });
}
console.log(Buffer.from(message).toString("hex"));
