// node opcua_server.js PORT FOLDER: an OPC UA server on loopback, which allows five nodes in a call.
// The variable "late" has bad quality until a line comes on standard input.
const { OPCUACertificateManager, OPCUAServer, StatusCodes, VariantArrayType } = require("node-opcua");

async function serve(port, folder) {
  const server = new OPCUAServer({
    port,
    host: "127.0.0.1",
    hostname: "127.0.0.1",
    serverCertificateManager: new OPCUACertificateManager({ rootFolder: `${folder}/server` }),
    userCertificateManager: new OPCUACertificateManager({ rootFolder: `${folder}/users` }),
    serverCapabilities: { operationLimits: { maxMonitoredItemsPerCall: 5, maxNodesPerRead: 5 } },
  });
  await server.initialize();
  const space = server.engine.addressSpace;
  const plant = space.registerNamespace("urn:plant");
  const variable = (name, more) =>
    plant.addVariable({ organizedBy: space.rootFolder.objects, browseName: name, nodeId: `s=${name}`, dataType: "Double", ...more });
  for (let n = 0; n < 8; n++) variable(`v${n}`).setValueFromSource({ dataType: "Double", value: 10 + n });
  const spectrum = { dataType: "Double", arrayType: VariantArrayType.Array, value: [1, 2] };
  variable("spectrum", { valueRank: 1 }).setValueFromSource(spectrum);
  const late = variable("late");
  late.setValueFromSource({ dataType: "Double", value: 0 }, StatusCodes.BadSensorFailure);
  process.stdin.on("data", () => late.setValueFromSource({ dataType: "Double", value: 99 }));
  await server.start();
  console.log("serving");
}

serve(Number(process.argv[2]), process.argv[3]);
