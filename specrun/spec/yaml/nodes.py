"""YAML values that know where they were written."""

from dataclasses import dataclass, field

from specrun.model.location import Location


@dataclass(eq=False, slots=True)
class Scalar:
    at: Location
    text: str  # as written, without quotes
    value: str | int | float | bool | None
    style: str = ""  # empty when plain, else one of ' " | >
    body: Location | None = None  # of a block's first line
    flawed: bool = False  # a problem with this very node was reported

    @property
    def is_blank(self) -> bool:
        return self.value is None and not self.text

    def locate(self, line: int = 1, offset: int = 0) -> Location:
        """The place in the file of a place in the text."""
        if self.body and self.style == "|":
            return Location(self.at.file, self.body.line + line - 1, self.body.column + offset)
        if self.body or line > 1:
            return self.body or self.at
        return self.at._replace(column=self.at.column + (offset and offset + bool(self.style)))


@dataclass(eq=False, slots=True)
class List:
    at: Location
    items: list["Node"] = field(default_factory=list)
    flawed: bool = False


@dataclass(eq=False, slots=True)
class Map:
    at: Location
    items: dict[str, "Node"] = field(default_factory=dict)
    key_at: dict[str, Location] = field(default_factory=dict)
    flawed: bool = False
    # Of a merged `expect`: for a key that was one of several, as in `a, b:`, its place among them and their number.
    parts: dict[str, tuple[int, int]] = field(default_factory=dict)

    def put(self, key: str, at: Location, value: "Node") -> None:
        self.items[key], self.key_at[key] = value, at

    def get(self, key: str) -> "Node | None":
        """None for a key that is absent or null."""
        node = self.items.get(key)
        return None if node is None or is_null(node) else node

    def scalar(self, key: str) -> Scalar | None:
        node = self.get(key)
        return node if isinstance(node, Scalar) else None

    def text(self, key: str) -> str | None:
        node = self.scalar(key)
        return node.text if node else None

    def flag(self, key: str, default: bool) -> bool:
        node = self.scalar(key)
        return bool(node.value) if node else default

    def map(self, key: str) -> "Map":
        node = self.get(key)
        return node if isinstance(node, Map) else Map(self.at)

    def maps(self, key: str) -> "list[Map]":
        return [node for node in as_list(self.get(key)) if isinstance(node, Map)]

    def scalars(self, key: str) -> list[Scalar]:
        return [node for node in as_list(self.get(key)) if isinstance(node, Scalar)]


Node = Scalar | List | Map


def is_null(node: Node) -> bool:
    return isinstance(node, Scalar) and node.value is None


def as_list(node: Node | None) -> list[Node]:
    """A single value stands for a list of one."""
    if node is None:
        return []
    return node.items if isinstance(node, List) else [node]


def children(node: Node) -> list[Node]:
    if isinstance(node, Scalar):
        return []
    return node.items if isinstance(node, List) else list(node.items.values())


def has_flaw(node: Node) -> bool:
    return node.flawed or any(has_flaw(child) for child in children(node))


def to_data(node: Node) -> object:
    """As JSON would hold it."""
    if isinstance(node, Scalar):
        return node.value
    if isinstance(node, List):
        return [to_data(item) for item in node.items]
    return {key: to_data(value) for key, value in node.items.items()}
