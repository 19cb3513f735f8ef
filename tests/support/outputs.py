"""Reading a cell's output, with nothing of the code that wrote it."""

import base64
import gzip
import json

SNAPSHOT = "application/vnd.dataflow-workbench+json"
PICTURE = "image/svg+xml"
WIDGET = "application/vnd.jupyter.widget-view+json"


def unpack(data):
    return json.loads(gzip.decompress(base64.b64decode(data[SNAPSHOT]["packed"])))
