"""The debug adapter, driven by the client library dap-python, which validates each message."""

import subprocess

import dap
import pytest

from command import ROOT

SMOOTH = ["examples/smooth.ptx", "--grid=3", "--block=64", "f32x192", "f32x192=iota", "192"]

# Where the protocol gives a response no body, this library checks the body as if it were the whole message.
for name, model in list(vars(dap.handler).items()):
    if (
        isinstance(model, type)
        and model.__module__ == "dap.responses"
        and issubclass(model, dap.base.Response)
    ):
        setattr(dap.handler, name, type(name, (dap.base.ResponseBody,), {}))


class Editor:
    def __init__(self):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        self.adapter = subprocess.Popen([ROOT / "editors/vscode/adapter"], **pipes)
        self.client, self.inbox = dap.Client("softwarp"), []
        self.capabilities = self.wait("Initialized")

    def wait(self, kind):
        """The next message of the library's class with this name. Those before it are dropped."""
        self.adapter.stdin.write(self.client.send())
        self.adapter.stdin.flush()
        while True:
            while not self.inbox:
                received = self.adapter.stdout.read1()
                assert received, "the adapter has gone"
                self.inbox.extend(self.client.receive(received))
            message = self.inbox.pop(0)
            if type(message).__name__ == kind:
                return message
            assert type(message).__name__ != "ErrorResponse", message

    def ask(self, request, kind, *words, **options):
        getattr(self.client, request)(*words, **options)
        return self.wait(kind)

    def launch(self, words, **options):
        self.client.send_request(
            "launch", {"program": words[0], "args": words[1:], "cwd": str(ROOT), **options}
        )
        self.wait("InitializedEvent")

    def move(self, request, *words, **options):
        """Why it stopped, and the stack there."""
        self.stop = self.ask(request, "StoppedEvent", *words, **options)
        self.frames = self.ask("stack_trace", "StackTraceResponse", self.stop.threadId).stackFrames
        return self.stop.reason, [frame.line for frame in self.frames]

    def value(self, expression, context="watch"):
        frame = {"frame_id": self.frames[0].id} if self.frames else {}
        return self.ask("evaluate", "EvaluateResponse", expression, context=context, **frame).result

    def variables(self, reference):
        return {each.name: each for each in self.ask("variables", "VariablesResponse", reference).variables}


@pytest.fixture
def editor():
    opened = Editor()
    yield opened
    opened.ask("disconnect", "Disconnected")
    assert opened.adapter.wait(60) == 0


def test_a_session_goes_forwards_and_backwards(editor):
    assert editor.capabilities.supportsStepBack
    editor.launch(SMOOTH)
    source, wanted = (
        {"path": str(ROOT / "examples/smooth.cu")},
        [{"line": 20, "condition": "i == 70"}, {"line": 99}],
    )
    placed = editor.ask("set_breakpoints", "SetBreakpointsResponse", source, wanted).breakpoints
    assert [each.verified for each in placed] == [True, False]
    assert editor.move("configuration_done") == ("breakpoint", [20])
    warp = editor.stop.threadId
    assert {each.id: each.name for each in editor.ask("threads", "ThreadsResponse").threads}[
        warp
    ] == "block (1,0,0), warp 0"
    assert (editor.frames[0].source.path, editor.value("tile[t + 1]")) == (source["path"], "70.0")

    assert editor.move("step_in", warp) == ("step", [6, 20])
    assert [editor.move("next", warp)[1][0] for _ in range(4)] == [7, 8, 9, 8]
    assert editor.value("sum") == "69.0"
    assert editor.move("step_back", warp) == ("step", [9, 20])
    assert editor.value("sum") == "0.0"

    scopes = {
        each.name: each.variablesReference
        for each in editor.ask("scopes", "ScopesResponse", editor.frames[0].id).scopes
    }
    window = editor.variables(editor.variables(scopes["Locals"])["window"].variablesReference)["*"]
    assert editor.variables(window.variablesReference)["reach"].value == "1"
    assert len(editor.variables(editor.variables(scopes["Registers"])["%SP"].variablesReference)) == 32
    assert editor.variables(scopes["Lanes"])["lane 6"].value.startswith("active")

    assert editor.move("reverse_continue", warp) == ("breakpoint", [20])
    assert editor.move("reverse_continue", warp)[0] == "entry"
    editor.ask("set_breakpoints", "SetBreakpointsResponse", source, [])
    assert editor.ask("continue_", "ExitedEvent", warp).exitCode == 0


def test_the_console_goes_from_the_end_to_a_writer(editor):
    editor.launch(SMOOTH, stopAtEnd=True)
    assert editor.move("configuration_done") == ("pause", [])
    assert editor.move("evaluate", "last-write out[127]", context="repl") == ("data breakpoint", [20])
    assert editor.value("i") == "127"


def test_an_endless_kernel_can_be_paused(editor, tmp_path):
    (tmp_path / "k.ptx").write_text(".version 7.0\n.target sm_80\n.entry k() {\nL: bra L;\n}")
    editor.launch([str(tmp_path / "k.ptx")])
    editor.client.configuration_done()
    assert editor.move("pause", 1) == ("pause", [4])


def test_a_capture_stops_on_entry_in_a_listing(editor):
    editor.launch(["tests/captures/version-1.capture"], stopOnEntry=True)
    assert editor.move("configuration_done") == ("entry", [1])
    listing = editor.ask("source", "SourceResponse", editor.frames[0].source.sourceReference)
    assert listing.content.startswith("ld.param.u64 out, [result]\n")
