"""Ways to damage bytes, text, JSON and protobuf messages. `rng` is a `random.Random`."""

import copy
import gzip
import json
import math
import re

import numpy as np
from google.protobuf.descriptor import FieldDescriptor as Field

from workbench.formats.wire.tensor_pb2 import DataType

# Sizes are either small or far beyond the cap on memory, so that no honest work takes long.
INTEGERS = [0, 0, 1, 1, 2, 3, 4, 5, 7, 33, 65, -1, -1, -2, -3, 2**31 - 1, -(2**31)]
INTEGERS += [2**31, 2**32, 2**40, 2**61, 2**62, 2**63 - 1, -(2**61), -(2**63)]
FLOATS = [0.0, -0.0, -1.0, 0.5, 1e-320, 1e15, -1e15, 3e38, 1e308, math.inf, -math.inf, math.nan]
WORDS = ["", " ", "/", "a//b/", "^", ":", "a:1", "a:-1", "a:٣", "\0", "\n", "\r", "'\"\\", "²"]
WORDS += ["</script>&", "{0}%s$x", "λ‮😀", "class", "9" * 5000, "a/" * 2000, "/gpu:0", "/cpu:99"]
WORDS += ["/job:x/task:1", "/device:GPU:" + "9" * 5000, "/device:CPU:*", "loc:@", "SAME", "NCHW"]
TOKENS = [*map(str, INTEGERS + FLOATS), *WORDS, *"{}[]<>,;:#%\"'\t", "1e999", "1/0", "1,5", "2j"]
TOKENS += ["[" * 3000, "a {" * 3000, "\\u", "\\777", "\\ud800", "﻿", "True", "None", "0x1"]


def several(rng):
    """Mostly one change, since the first error hides the others."""
    return range(rng.choice([1, 1, 1, 2, 2, 3, 6]))


def damage_bytes(rng, content):
    content = bytearray(content)
    for _ in several(rng):
        at, size = rng.randrange(len(content) + 1), rng.choice([1, 1, 2, 8, 100])
        match rng.randrange(8):
            case 0:
                del content[at:]
            case 1:
                del content[at : at + size]
            case 2:
                content[at:at] = content[at : at + size] * rng.choice([1, 2, 200])
            case 3:
                content[at : at + size] = rng.choice([b"\0", b"\xff", rng.randbytes(1)]) * size
            case _:
                content[at : at + 1] = [b ^ 1 << rng.randrange(8) for b in content[at : at + 1]]
    return bytes(content)


def damage_text(rng, content):
    """Drop, repeat or replace whole words, numbers, marks and lines."""
    for _ in several(rng):
        pattern = rng.choice([rb"[\w.+-]+|\W", rb"[\w.+-]+|\W", rb".*\n?"])
        parts = re.findall(pattern, content) or [b""]
        numbers = [i for i, part in enumerate(parts) if part[-1:].isdigit()]
        at = rng.choice(numbers) if numbers and rng.random() < 0.5 else rng.randrange(len(parts))
        token, number = rng.choice(TOKENS).encode(), b"%d" % rng.choice(INTEGERS)
        parts[at] = rng.choice([b"", parts[at] * 2, rng.choice(parts), token, token, number])
        content = b"".join(parts)
    return content


def perhaps_gzipped(rng, content):
    if rng.random() < 0.85:
        return content
    packed = gzip.compress(content, 1, mtime=0)
    return damage_bytes(rng, packed) if rng.random() < 0.5 else packed


def damage_json(rng, text):
    root = [json.loads(text)]
    for _ in several(rng):
        places = _json_places(root)
        if not places:
            break
        alike = rng.choice(list(places.values()))
        holder, key = rng.choice(alike)
        old, (other, other_key) = holder[key], rng.choice(alike)
        same_type = {int: INTEGERS, float: FLOATS, str: [*WORDS, "\ud800"], bool: [not old]}
        any_type = [None, True, -1, 0.5, 10**400, "1", "x", [], {}, [old], {"x": old}, "<deep>"]
        match rng.randrange(10):
            case 0:
                del holder[key]
            case 1 if isinstance(holder, list):
                holder.insert(rng.randrange(len(holder)), copy.deepcopy(old))
            case 2 | 3:
                holder[key] = copy.deepcopy(other[other_key])
            case 4:  # in every event, say
                new = rng.choice(same_type.get(type(old), any_type))
                for holder, key in alike:
                    holder[key] = copy.deepcopy(new)
            case 5 | 6:
                holder[key] = rng.choice(any_type)
            case _:
                holder[key] = rng.choice(same_type.get(type(old), any_type))
    depth = rng.choice([50, 900, 100_000])
    return json.dumps(root)[1:-1].replace('"<deep>"', "[" * depth + "]" * depth)


def _json_places(root):
    """Each value's holder and key, grouped by path, so that a rare field is chosen as often."""
    places, pending = {}, [("", root)]
    for path, holder in pending:
        for key in holder if isinstance(holder, dict) else range(len(holder)):
            inner = f"{path}/{key if isinstance(holder, dict) else ''}"
            places.setdefault(inner, []).append((holder, key))
            if isinstance(holder[key], dict | list):
                pending.append((inner, holder[key]))
    return places


def damage_message(rng, message):
    """Change one field, anywhere in `message`."""
    places, pending = {}, [message]
    for holder in pending:
        present = dict(holder.ListFields())
        for field in holder.DESCRIPTOR.fields:
            if field in present or rng.random() < 0.01:
                places.setdefault(field.full_name, []).append((holder, field))
            if field in present and field.message_type:
                value = present[field]
                if _is_map(value):
                    pending += [value[k] for k in sorted(value) if hasattr(value[k], "DESCRIPTOR")]
                else:
                    pending += value if hasattr(value, "append") else [value]
    if places:
        alike = rng.choice(list(places.values()))
        (holder, field), (other, _) = rng.choice(alike), rng.choice(alike)
        _damage_field(rng, holder, field, getattr(other, field.name))


def _is_map(value):
    return hasattr(value, "keys")


def _damage_field(rng, holder, field, borrowed):
    """`borrowed` is the same field of another message, so it may well be valid here too."""
    value = getattr(holder, field.name)
    if rng.random() < 0.1:
        holder.ClearField(field.name)
    elif _is_map(value):
        keys, (key_field, value_field) = sorted(value), field.message_type.fields
        key = rng.choice([*keys, *sorted(borrowed), _scalar(rng, key_field)])
        if key in keys and rng.random() < 0.5:
            del value[key]
        elif not value_field.message_type:
            value[key] = _scalar(rng, value_field)
        elif borrowed:
            value[key].CopyFrom(copy.deepcopy(borrowed[rng.choice(sorted(borrowed))]))
    elif hasattr(value, "append"):
        if field.message_type:
            new = copy.deepcopy(rng.choice(borrowed)) if borrowed else None
        else:
            new = rng.choice(borrowed) if borrowed and rng.random() < 0.4 else _scalar(rng, field)
        at = rng.randrange(len(value) + 1)
        if at < len(value) and rng.random() < 0.7:
            del value[at]
        for _ in range(rng.choice([0, 1, 1, 1, 1, 1, 70]) if new is not None else 0):
            value.insert(at, new)
    elif field.message_type:
        value.CopyFrom(copy.deepcopy(borrowed))
    else:
        setattr(holder, field.name, borrowed if rng.random() < 0.3 else _scalar(rng, field))


def _scalar(rng, field):
    match field.cpp_type:
        case Field.CPPTYPE_STRING:
            word = rng.choice(WORDS)
            is_bytes = field.type == Field.TYPE_BYTES
            return rng.choice([word.encode(), rng.randbytes(8)]) if is_bytes else word
        case Field.CPPTYPE_BOOL:
            return rng.random() < 0.5
        case Field.CPPTYPE_ENUM:
            known = [value.number for value in field.enum_type.values]
            usual = known[:11] if field.enum_type is DataType.DESCRIPTOR else known
            return rng.choice(rng.choice([usual, usual, known, [-1, 101, 999]]))
        case Field.CPPTYPE_FLOAT | Field.CPPTYPE_DOUBLE:
            return rng.choice(FLOATS)
    kinds = {Field.CPPTYPE_INT32: "int32", Field.CPPTYPE_INT64: "int64"}
    bounds = np.iinfo(kinds.get(field.cpp_type, "uint32"))
    return rng.choice([n for n in INTEGERS if bounds.min <= n <= bounds.max])
