"""A report page, read as a browser's parser reads it."""

import base64
import json
from html.parser import HTMLParser

import numpy as np


class Parsed(HTMLParser):
    """`text` is what a reader or a screen reader gets, `data` describes the plots, and `scripts` is what would run."""

    def __init__(self, markup):
        super().__init__()
        self.tags, self.text, self.data, self.scripts = [], "", [], []
        self.feed(markup)

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))
        self.text += dict(attributes).get("aria-label", "")

    def handle_data(self, data):
        if self.cdata_elem != "script":
            self.text += data
        elif self.tags[-1][1].get("type") == "application/json":
            self.data.append(json.loads(data, object_hook=_unpack, parse_constant=_refuse))
        else:
            self.scripts.append(data)

    def all(self, wanted):
        return [attributes for tag, attributes in self.tags if tag == wanted]


def _unpack(value):
    for kind in {"f4", "f8"} & value.keys():
        return np.frombuffer(base64.b64decode(value[kind]), f"<{kind}")
    return value


def _refuse(constant):
    raise ValueError(f"A browser does not take {constant} as JSON")
