"""What set_recipe() does for a loader from load(): it moves to the stream of another recipe."""

import contextlib
import weakref
from collections.abc import Callable
from typing import cast

from batchbus._client.connector import Connector
from batchbus._client.options import Options, check_options
from batchbus._launch.finder import StreamFinder
from batchbus._recipe import translate


class RecipeChange:
    """Takes the options that were passed to load() itself, which outrank a recipe's own."""

    def __init__(self, connector: Connector, finder: StreamFinder, options: Options) -> None:
        self._connector = connector
        self._finder = finder
        self._options = options
        self._next: tuple[StreamFinder, Options] | None = None
        self._release_steps: Callable[[], object] = lambda: None

    def prepare(self, recipe: object, size: int | None, node_ranks: str) -> None:
        """Start the stream now, so that a mistake is raised where it was made."""
        translated = translate.translate_recipe(recipe, self._options)
        options = cast(Options, translated.consumer_options | dict(self._options))
        check_options(None, options)
        if size is None and (
            recipe is None or (isinstance(recipe, str) and recipe in translate.BUILT_IN)
        ):
            size = cast(int | None, self._finder.spec.get("size"))
        given = translated.server_options | ({} if size is None else {"size": str(size)})
        finder = self._finder.with_recipe(given, beside=self._connector.name)
        finder.running_steps = translated.running_steps
        with contextlib.ExitStack() as held:
            # The stream may end before the next pass. Their host keeps the steps as they are now.
            held.enter_context(translated.running_steps())
            finder(node_ranks)
            self.discard()
            self._release_steps = weakref.finalize(self, held.pop_all().close)
        self._next = finder, options

    def apply(self, move: Callable[[], None]) -> None:
        """If there is a new recipe, point the connector at it, and then call `move`."""
        if self._next is None:
            return
        self._finder, self._connector.options = self._next
        self._connector.locate, self._connector.adapt = self._finder, self._finder.adapt
        try:
            move()
        finally:
            self.discard()

    def discard(self) -> None:
        """Forget the recipe that is waiting for the next pass."""
        self._next = None
        self._release_steps()
