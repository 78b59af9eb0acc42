"""A generated program as data: one kernel, its memory, and how the host launches it."""

import struct
from dataclasses import dataclass, field

# The struct module's code for each scalar type. Other types have only a size.
CODES = {
    "unsigned char": "B", "short": "h", "int": "i", "unsigned": "I", "long long": "q", "size_t": "Q",
    "__half": "e", "float": "f", "double": "d",
}  # fmt: skip
Dim = tuple[int, int, int]


def size_of(ctype: str) -> int:
    return 8 if ctype.endswith("*") else struct.calcsize(CODES[ctype])


@dataclass(eq=False)
class Buffer:
    name: str
    ctype: str
    count: int
    row: int = 1  # the elements in its last row
    width: int = 0  # of an element, where that is no scalar
    written: bool = False
    wide: int = 0  # the bytes of a vector access to it
    indirect: bool = False  # reached through loaded indexes or pointers, so its end may go unused
    chunked: bool = False  # the launch gets only its last part
    values: list[int] | None = None
    limit: int = 0  # its values are indexes below this
    pointers: list["Pointer"] | None = None
    # What the host does with it.
    size: int = 0
    copied: int = 0  # the bytes that it copies over zeros, if not all
    relayed: bool = False  # an earlier kernel writes its values
    racing: bool = False  # and nothing waits for that kernel
    freed: bool = False
    unchecked: bool = False
    entry_size: int = 8

    def __post_init__(self) -> None:
        self.width = self.width or size_of(self.ctype)
        self.size = self.count * self.width


@dataclass
class Pointer:
    buffer: Buffer
    offset: int = 0
    form: str = "device"  # or "host", "null", "zero-extended" or "sign-extended"


@dataclass
class Argument:
    name: str
    ctype: str
    value: int | float | Pointer
    strides: Buffer | None = None  # it is the distance between this buffer's rows, in elements
    bounds: bool = False  # any larger value takes the kernel out of bounds
    idle: bool = False  # the kernel never follows it
    sent_as: str = ""  # the host's type, if that is not `ctype`


@dataclass
class Program:
    """In `body`, `T` is the element type and `I` the index type. [[x < n]] is a guard that some
    thread needs, [[i <: n]] a loop's test, <<x>> a test for a neighbour, and WIDE a cast that a
    product needs. A /*comment*/ marks another place for a mistake."""

    shape: str
    element: str
    index: str
    body: str
    arguments: list[Argument]
    grid: Dim
    block: Dim
    shared: int = 0
    helpers: str = ""
    stack: int = 0
    chunk: int = 0  # the elements in each chunk of the data but the last, which is this launch's
    swaps: list[tuple[str, str]] = field(default_factory=list)  # pairs of sizes that cannot be exchanged
    # How it is written, built and launched.
    name: str = ""
    passing: str = "direct"  # or a struct: by "value", in "device" memory or in a "constant"
    packing: str = "slots"  # or "extra" or "legacy"
    template: bool = False
    outlined: str = ""  # the qualifier of a device function that holds the body
    bounded: int = 0  # its __launch_bounds__
    flags: str = ""
    habits: list[str] = field(default_factory=list)  # harmless things that look like mistakes
    slips: list[str] = field(default_factory=list)  # mistakes in the host's code

    def argument(self, name: str) -> Argument:
        return next(argument for argument in self.arguments if argument.name == name)

    def pointers(self) -> list[tuple[Argument, Pointer]]:
        """The arguments that the kernel follows."""
        return [(it, it.value) for it in self.arguments if isinstance(it.value, Pointer) and not it.idle]

    def buffers(self) -> list[Buffer]:
        """Each buffer once, and tables after what they point to."""
        given = [it.value.buffer for it in self.arguments if isinstance(it.value, Pointer)]
        listed = [entry.buffer for table in given for entry in table.pointers or []]
        return list(dict.fromkeys(listed + given))

    def offsets(self, padded: bool) -> list[int]:
        """Where each argument starts, and then where the last ends."""
        starts, end = [], 0
        for argument in self.arguments:
            size = size_of(argument.ctype)
            starts.append(end + (-end % size if padded else 0))
            end = starts[-1] + size
        return [*starts, end]


@dataclass
class Answer:
    """What a report should say of a planted mistake."""

    argument: Argument | None = None
    guard: tuple[str, ...] = ()  # the options without which the mistake may raise no error
    alike: str = ""  # another cause whose mistake would make exactly the same driver calls


class Unsuitable(Exception):
    """This mistake cannot be made in this program."""
