"""The box of a node, a folded group, an input or an output."""

from PySide6.QtCore import QRectF

from netloupe.engine.arrays import shape_text
from netloupe.engine.model.graph import UNKNOWN
from netloupe.gui.graph_layout.display import Box, short_name
from netloupe.gui.graph_layout.marks import BoxCost
from netloupe.gui.graph_layout.scene import HEADER, ROW, STUB
from netloupe.gui.graph_view.painting.charts import Charts
from netloupe.gui.graph_view.painting.tools import Rivals, blend, fitted, heat_colour, rectangle
from netloupe.gui.widgets.wording import joined, time_text

TIME_BAR = 44
REFERENCE = "onnx.reference"


class Cards(Charts):
    def card(self, number: int, *, brief: bool) -> None:
        """A brief card has only its title, in large type."""
        theme, marks, box = self.theme, self.marks, self.scene.display.boxes[number]
        place, cost = rectangle(self.scene.layout.boxes[number].tolist()), marks.costs.get(number)
        waiting = bool(not box.value and marks.costs and not cost)
        # On a card that is coloured by a figure, only ink near the text's own can be read.
        tinted = bool(marks.heat and number in marks.heat.numbers)
        quiet = blend(theme.muted, theme.text, 0.8) if tinted else theme.muted
        ink, radius = quiet if waiting else theme.text, place.height() / 2 if box.value else 7
        self.dim(number)
        if number in marks.matches:
            self.plate(place.adjusted(-5, -5, 5, 5), blend(theme.canvas, theme.update, 0.55), radius + 5)
        if box.blocks:
            self.plate(place.adjusted(12, 12, -12, 8), blend(theme.canvas, theme.card, 0.4), radius, theme.outline)
        if box.group:
            self.plate(place.adjusted(6, 6, -6, 4), blend(theme.canvas, theme.card, 0.6), radius, theme.outline)
        self.plate(place, self._fill(box, number, waiting, brief), radius, *self._rim(box, number, cost))
        if brief:
            size, left, room = 17 if box.value else 24, place.left() + 14, place.width() - 24
            middle = place.top() + HEADER / 2 if box.blocks else place.center().y()
            room -= self._count(box, left + room, middle, size)
            self.text(left, middle, room, box.title, size, ink, bold=True, among=self._titles_near(number))
        elif box.value:
            dtype, middle = marks.types.get(box.value, UNKNOWN).dtype, place.center().y()
            used = self.text(
                place.right() - 16, middle, -80, box.role if dtype is None else str(dtype), 11, theme.muted
            )
            room, titles = place.width() - 38 - used, self._titles_near(number)
            self.text(place.left() + 16, middle, room, box.title, 12, theme.text, bold=True, among=titles)
        else:
            self._header(box, number, place, ink, quiet, quiet if tinted else theme.kinds[box.kind])
            self._rows(box, place, quiet, tinted)
        if box.blocks:
            self.chart(box.blocks, place, quiet)
        self._stubs(number, place)
        if number in marks.changed:
            self.plate(QRectF(place.right() - 8, place.top() - 4, 12, 12), theme.attention, 6, theme.canvas)
        if number in marks.breakpoints:
            dot = QRectF(place.left() - 19, place.top() + HEADER / 2 - 6, 12, 12)
            self.plate(dot, theme.error if marks.breakpoints[number] else theme.canvas, 6, theme.error)

    def _titles_near(self, number: int) -> Rivals:
        """An operator is no name."""
        return None if self.scene.display.boxes[number].node else tuple(each.title for each in self.boxes_near(number))

    def _count(self, box: Box, right: float, middle: float, size: int) -> float:
        """A stack's badge. Returns the room that it took."""
        if not box.blocks:
            return 0
        text, width = fitted(f"× {len(box.blocks):,}", size, True)
        badge = QRectF(right - width - 10, middle - size * 0.7, width + 10, size * 1.4)
        self.plate(badge, self.theme.accent, 5)
        self.text(badge.left() + 5, middle, width, text, size, self.theme.on_accent, bold=True)
        return width + 16

    def _fill(self, box: Box, number: int, waiting: bool, brief: bool) -> str:
        theme, heat = self.theme, self.marks.heat
        if heat and number in heat.numbers:
            return heat_colour(theme, heat.share(heat.numbers[number]))
        if brief and not heat:
            return blend(theme.card, theme.kinds[box.kind], 0.12 if waiting else 0.28)
        return blend(theme.canvas, theme.card, 0.45 if waiting else 1)

    def _rim(self, box: Box, number: int, cost: BoxCost | None) -> tuple[str, float]:
        if number == self.marks.next_box:
            return self.theme.attention, 2
        if number == self.marks.selected_box or number in self.marks.also_selected:
            return self.theme.accent, 2
        if (cost and cost.non_finite) or (box.problems and (box.group or not cost)):
            return self.theme.error, 1.5
        return self.theme.outline, 1

    def _header(self, box: Box, number: int, place: QRectF, ink: str, quiet: str, method_ink: str) -> None:
        theme, heat, cost = self.theme, self.marks.heat, self.marks.costs.get(number)
        self.plate(QRectF(place.left() + 8, place.top() + 9, 4, HEADER - 18), theme.kinds[box.kind], 2)
        left, right, first, second = place.left() + 20, place.right() - 10, place.top() + 15, place.top() + 32
        x, end, room = left, right - self._count(box, right, first, 12), right - left
        tinted = bool(heat and number in heat.numbers)
        if heat and tinted:
            end -= self.text(end, first, -90, heat.colouring.text(heat.numbers[number]), 11, theme.text) + 6
        elif cost and not heat:
            end -= self.text(end, first, -90, time_text(cost.forward + cost.backward), 11, theme.muted) + 6
            room -= self._time_bar(right, second, cost) + 6
        if note := self._warning(box, number, cost):
            room -= self.text(left + room, second, -110, note[0], 11, ink if tinted else note[1], bold=True) + 6
        if box.group:
            self.arrow(x + 4, first, theme.muted, down=False)
            x += 14
        x += self.text(x, first, end - x, box.title, 13, ink, bold=True, among=self._titles_near(number)) + 8
        if cost and cost.method:
            self._method(x, first, end - x, cost.method, method_ink)
        if box.group:
            self.text(left, second, room, joined(self.identical_text(box.group), box.subtitle), 11, quiet)
        else:
            self.text(
                left,
                second,
                room,
                box.subtitle,
                11,
                quiet,
                among=tuple(each.subtitle for each in self.boxes_near(number)),
            )

    def _warning(self, box: Box, number: int, cost: BoxCost | None) -> tuple[str, str] | None:
        if number in self.marks.altered:
            return self.marks.altered[number], self.theme.attention
        if number in self.marks.changed and not (box.problems or (cost and cost.non_finite)):
            return self.marks.changed[number], self.theme.attention
        if box.problems:
            return f"{box.problems} cannot run" if box.group else "cannot run", self.theme.error
        if cost and cost.non_finite:
            return "NaN or Inf", self.theme.error
        if box.group and number in self.marks.matches:
            return f"{self.marks.matches[number]} found", self.theme.update
        return None

    def _method(self, x: float, middle: float, room: float, method: str, ink: str) -> None:
        """The longest form that fits whole. The Node page has the full one."""
        forms = [method, method.partition(" ")[0].rstrip(",")]
        if REFERENCE in method:
            forms, ink = [REFERENCE, "reference", "ref"], self.theme.attention
        if form := next((form for form in forms if fitted(form, 10)[1] <= room), None):
            self.text(x, middle + 1, room, form, 10, ink)

    def _time_bar(self, right: float, middle: float, cost: BoxCost) -> float:
        scale, total = TIME_BAR / (self.marks.slowest or 1), cost.forward + cost.backward
        for seconds, colour in ((total, self.theme.time), (cost.backward, self.theme.backward)):
            if seconds:
                length = max(3.0, seconds * scale)
                self.plate(QRectF(right - length, middle - 2, length, 4), colour, 2)
        return total * scale + 3

    def _rows(self, box: Box, place: QRectF, quiet: str, tinted: bool) -> None:
        theme, marks = self.theme, self.marks
        left, room, middle = place.left() + 20, place.width() - 30, place.top() + HEADER + ROW / 2
        if box.rows:
            self.plate(QRectF(left - 12, place.top() + HEADER - 2, room + 14, 1), theme.border, 0)
        for name, label in zip(box.rows, box.labels, strict=True):
            if name in (marks.selected_value, marks.next_row):
                colour = theme.attention if name == marks.next_row else theme.accent
                self.plate(QRectF(left - 12, middle - ROW / 2, room + 14, ROW), blend(theme.card, colour, 0.22))
            ink = theme.error if name in marks.missing else theme.attention if name in marks.edited else quiet
            ink = quiet if tinted else ink
            shape = "missing" if name in marks.missing else shape_text(marks.types.get(name, UNKNOWN).shape)
            used = self.text(left + room, middle, -room / 2, shape, 10, ink)
            self.text(left, middle, room - used - 8, label, 11, ink, among=box.labels)
            if name in marks.edited:
                self.plate(QRectF(left - 10, middle - 2.5, 5, 5), theme.attention)
            middle += ROW
        if box.more_rows:
            self.text(left, middle, room, f"and {box.more_rows} more", 11, quiet)

    def _stubs(self, number: int, place: QRectF) -> None:
        theme = self.theme
        if values := self.scene.stubs_into.get(number):
            ink = theme.accent if self.marks.selected_value in values else theme.muted
            label = short_name(values[0]) + (f" +{len(values) - 1}" if len(values) > 1 else "")
            label, width = fitted(label, 10, False, place.width() / 2 - 26, ())
            tag = QRectF(place.right() - width - 14, place.top() - STUB, width + 14, 16)
            self.plate(tag, theme.canvas, 8, ink)
            self.text(tag.left() + 7, tag.center().y(), width, label, 10, ink)
            self.arrow(tag.center().x(), place.top() - 4, ink)
