"""A cell's outputs, built from the kernel's messages as a front end would build them."""

import re
from typing import Any

Output = dict[str, Any]
_OVERWRITTEN = re.compile(r"^[^\n]*\r(?=[^\r\n])", re.MULTILINE)


class Transcript:
    """The outputs so far. Each is replaced and never changed, since a widget sends only what differs."""

    def __init__(self) -> None:
        self.outputs: list[Output] = []
        self.is_complete = False
        self._displays: list[tuple[str, int]] = []  # each display id, with the index of an output that has it
        self._clear_on_next = False

    def add(self, kind: str, content: dict[str, Any]) -> None:
        display_id = (content.get("transient") or {}).get("display_id")
        match kind:
            case "status":
                self.is_complete = content["execution_state"] == "idle"
            case "clear_output" if content.get("wait"):
                self._clear_on_next = True
            case "clear_output":
                self._clear()
            case "update_display_data":
                for index in (index for known, index in self._displays if known == display_id):
                    self.outputs[index] = self.outputs[index] | {key: content[key] for key in ("data", "metadata")}
            case "stream" | "display_data" | "execute_result" | "error":
                if self._clear_on_next:
                    self._clear()
                if display_id:
                    self._displays.append((display_id, len(self.outputs)))
                self._append({"output_type": kind} | {key: content[key] for key in content if key != "transient"})

    def _append(self, output: Output) -> None:
        if output["output_type"] == "stream":
            continues = self.outputs and self.outputs[-1].get("name") == output["name"]
            finished, newline, last = (self.outputs.pop()["text"] if continues else "").rpartition("\n")
            output["text"] = finished + newline + _OVERWRITTEN.sub("", last + output["text"])
        self.outputs.append(output)

    def _clear(self) -> None:
        self.outputs, self._displays, self._clear_on_next = [], [], False
