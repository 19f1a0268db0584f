"""How large an input may be. Each limit is checked before the memory is spent."""

from jaxvision.errors import UserError

MAX_PIXELS = 175_000_000
"""Just below where Pillow gives up, and above the largest medium-format photographs."""

MAX_FILE_BYTES = {
    **dict.fromkeys([".json", ".csv", ".tsv"], 2_000_000_000),  # COCO's has 470 MB.
    **dict.fromkeys([".xml", ".txt"], 250_000_000),
    **dict.fromkeys([".yaml", ".yml", ".data", ".names", ".labels"], 2_000_000),
}

MAX_YAML_CHARACTERS = 2_000_000
"""The limit with every alias written out."""

MAX_MEMBER_BYTES = 600_000_000
"""The limit for a file in an archive: room for the largest image, not compressed at all."""

MAX_ARCHIVE_RATIO = 200
"""How many times its own size an archive of more than one such member's worth may unpack to."""


def check_file_size(file: object, size: int) -> None:
    """Files of an unknown kind get the largest limit."""
    suffix = "." + str(file).rpartition(".")[2].lower()
    if size > (limit := MAX_FILE_BYTES.get(suffix) or max(MAX_FILE_BYTES.values())):
        raise UserError(f"{file}: it has {size:,} bytes; the limit for its kind is {limit:,}")
