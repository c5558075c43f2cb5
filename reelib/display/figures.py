"""A finished figure, with its caption and a description for those who cannot see it."""

import base64
import io
from dataclasses import dataclass

from markupsafe import Markup

from reelib.display.output import publish, render, show_html

CSS_PIXELS_PER_INCH = 100
DOTS_PER_INCH = 160  # sharp on a phone's or a laptop's dense screen


@dataclass(frozen=True)
class Figure:
    """A PNG in base 64, and the `width` in CSS pixels at which it is shown."""

    png: str
    width: int
    caption: str
    alt: str

    def show(self) -> None:
        """Show it in the notebook as an image, which the book saves in a file of its own."""
        publish({"image/png": self.png}, {"image/png": {"width": self.width, "alt": self.alt}})
        show_html(render("caption.html", caption=self.caption))

    def html(self) -> Markup:
        """The figure for a page that stands alone."""
        return render("figure.html", figure=self, caption=self.caption)


def take_figure(caption: str, alt: str) -> Figure:
    """Render the current matplotlib figure, and close it."""
    import matplotlib.pyplot as plt

    drawing, png = plt.gcf(), io.BytesIO()
    drawing.savefig(png, format="png", dpi=DOTS_PER_INCH, facecolor="white", bbox_inches="tight")
    plt.close(drawing)
    width = round(CSS_PIXELS_PER_INCH * drawing.get_figwidth())
    return Figure(base64.b64encode(png.getvalue()).decode(), width, caption, alt)
