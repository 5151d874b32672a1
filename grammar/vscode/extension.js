const { workspace } = require("vscode");
const { LanguageClient } = require("vscode-languageclient/node");

let client;

exports.activate = () => {
  const server = { command: workspace.getConfiguration("hdsl").get("command"), args: ["lsp"] };
  client = new LanguageClient("hdsl", server, { documentSelector: [{ language: "hdsl" }] });
  return client.start();
};

exports.deactivate = () => client?.stop();
