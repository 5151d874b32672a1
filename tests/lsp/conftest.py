"""An editor: pygls's client, with the real command on the other end of a pipe."""

import asyncio
import itertools
import sys

import pytest
from lsprotocol import types as lsp
from pygls.lsp.client import LanguageClient

from tests.support.harnesses import FOLDER

CURSOR = "‸"
_numbers = itertools.count()


class Editor:
    def __init__(self, encoding="utf-16", snippets=False):
        self.codec, self.width = {"utf-16": ("utf-16-le", 2), "utf-8": ("utf-8", 1)}[encoding]
        self._runner, self._published = asyncio.Runner(), {}
        self.capabilities = self._runner.run(self._start(encoding, snippets)).capabilities

    async def _start(self, encoding, snippets):
        self.client = LanguageClient("test", "1")

        @self.client.feature(lsp.TEXT_DOCUMENT_PUBLISH_DIAGNOSTICS)
        def published(params):
            self._published[params.uri] = params.diagnostics

        await self.client.start_io(sys.executable, "-m", "hdsl", "lsp", "--stdio")
        item = lsp.ClientCompletionItemOptions(snippet_support=snippets)
        able = lsp.ClientCapabilities(
            general=lsp.GeneralClientCapabilities(position_encodings=[encoding]),
            text_document=lsp.TextDocumentClientCapabilities(
                completion=lsp.CompletionClientCapabilities(completion_item=item)
            ),
        )
        result = await self.client.initialize_async(lsp.InitializeParams(able))
        self.client.initialized(lsp.InitializedParams())
        return result

    def close(self):
        async def stop():
            await self.client.shutdown_async(None)
            self.client.exit(None)
            await self.client.stop()

        self._runner.run(stop())
        self._runner.close()

    def open(self, marked, folder=FOLDER):
        """Gives the diagnostics."""
        self.uri, self._version = (folder / f"tëst {next(_numbers)}.hdsl").as_uri(), 1
        self.id = lsp.TextDocumentIdentifier(self.uri)
        item = lsp.TextDocumentItem(self.uri, "hdsl", 1, self._take(marked))
        return self._then(self.client.text_document_did_open, lsp.DidOpenTextDocumentParams(item))

    def type(self, marked):
        self._version += 1
        change = lsp.DidChangeTextDocumentParams(
            lsp.VersionedTextDocumentIdentifier(self._version, self.uri),
            [lsp.TextDocumentContentChangeWholeDocument(self._take(marked))],
        )
        return self._then(self.client.text_document_did_change, change)

    def save(self):
        return self._then(
            self.client.text_document_did_save, lsp.DidSaveTextDocumentParams(self.id)
        )

    def wait(self):
        return self._then(lambda _: None, None)

    def shut(self):
        return self._then(
            self.client.text_document_did_close, lsp.DidCloseTextDocumentParams(self.id)
        )

    def ask(self, method, params):
        async def asking():
            request = self.client.protocol.send_request_async(f"textDocument/{method}", params)
            return await asyncio.wait_for(request, 60)

        return self._runner.run(asking())

    def offset(self, position):
        *before, line = self.text.split("\n")[: position.line + 1]
        start = line.encode(self.codec)[: position.character * self.width].decode(self.codec)
        return sum(len(each) + 1 for each in before) + len(start)

    def under(self, where):
        return self.text[self.offset(where.start) : self.offset(where.end)]

    def edited(self, edits):
        text = self.text
        for edit in sorted(edits, key=lambda edit: -self.offset(edit.range.start)):
            start, end = self.offset(edit.range.start), self.offset(edit.range.end)
            text = text[:start] + edit.new_text + text[end:]
        return text

    def _take(self, marked):
        self.text, lines = marked.replace(CURSOR, ""), marked.partition(CURSOR)[0].split("\n")
        self.cursor = lsp.Position(len(lines) - 1, len(lines[-1].encode(self.codec)) // self.width)
        return self.text

    def _then(self, notify, params):
        async def published():
            self._published.pop(self.uri, None)
            notify(params)
            async with asyncio.timeout(20):
                while self.uri not in self._published:
                    await asyncio.sleep(0.002)
            return list(self._published[self.uri])

        return self._runner.run(published())


@pytest.fixture(scope="module")
def _shared_editor():
    yield (editor := Editor())
    editor.close()


@pytest.fixture
def editor(_shared_editor):
    yield _shared_editor
    assert _shared_editor.shut() == []


@pytest.fixture
def modern_editor():
    yield (editor := Editor("utf-8", snippets=True))
    editor.close()
