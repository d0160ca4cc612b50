"""An XCom of each type, at the edges where encodings change."""

VALUES = {
    "integers": [0, -1, 127, 128, -33, 2**31, 2**53 + 1, 2**63 - 1, -(2**63)],
    "unsigned": [2**63, 2**64 - 1],
    "floats": [0.1, 1.0, -0.0, 1e-320, 1.7976931348623157e308],
    "strings": ["", "grün", "Ελληνικά", "العربية", "日本語", "हिन्दी", "🙂", 'a\0b\r\n\t"\\'],
    "integer": 42,
    "float": 2.5,
    "string": "42",
    "true": True,
    "false": False,
    "empty": [[], {}],
    "nested": {"a": [1, {"b": None, "ключ": [True, 1.5]}], "": {}},
}
