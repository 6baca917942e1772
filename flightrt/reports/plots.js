// Draws what plots.py describes, with BokehJS. A label only ever becomes a text node or goes onto a canvas.
"use strict";

const CATCH_UP_MS = 300;
const GROUPED = new Intl.NumberFormat("en", { maximumFractionDigits: 6 });

const colour = (tone) => getComputedStyle(document.documentElement).getPropertyValue(`--${tone}`).trim();
const edge = (symbol, offset) => new Bokeh.Node({ target: "frame", symbol, offset });
const fields = (...names) => Object.fromEntries(names.map((field) => [field, { field }]));
const font = (tone, part = "") => ({
  [`${part}text_font`]: "system-ui",
  [`${part}text_font_size`]: "12px",
  [`${part}text_font_style`]: "normal",
  [`${part}text_color`]: colour(tone),
});
const onPaper = () => ({ ...font("ink"), background_fill_color: colour("paper"), background_fill_alpha: 0.8 });

function spell(value, digits) {
  const rounded = Number(value.toPrecision(digits));
  return Math.abs(rounded) >= 1e3 && Math.abs(rounded) < 1e12 ? GROUPED.format(rounded) : String(rounded);
}

function read(holder) {
  return JSON.parse(holder.querySelector(":scope > script").textContent, (_, value) => {
    const packed = value?.f4 ?? value?.f8;
    if (packed === undefined) return value;
    const text = atob(packed);
    const bytes = new Uint8Array(text.length);
    for (let at = 0; at < text.length; at++) bytes[at] = text.charCodeAt(at);
    return new ("f4" in value ? Float32Array : Float64Array)(bytes.buffer);
  });
}

// How many of the ascending values are under x.
function rank(values, x) {
  let [low, high] = [0, values.length];
  while (low < high) {
    const middle = (low + high) >> 1;
    if (values[middle] < x) low = middle + 1;
    else high = middle;
  }
  return low;
}

// Ticks as plain numbers, or as the words given for them. Bokeh would read an overriding label as TeX.
class PlainTicks extends Bokeh.BasicTickFormatter {
  doFormat(ticks) {
    return ticks.map((tick) => this.words?.get(tick) ?? spell(tick, 10));
  }
}

// Over a decade or two, Bokeh's own ticks are evenly spaced in value, and so crowd together at the top.
class RoundLogTicks extends Bokeh.LogTicker {
  get_ticks_no_defaults(low, high, ...rest) {
    if (!(high > 6 * low && high < 200 * low)) return super.get_ticks_no_defaults(low, high, ...rest);
    const major = [1, 2, 5, 10, 20, 50, 100, 200, 500, 1000].map((step) => step * 10 ** Math.floor(Math.log10(low)));
    return { major: major.filter((tick) => low <= tick && tick <= high), minor: [] };
  }
}

function makeFigure(plot, options) {
  const figure = Bokeh.Plotting.figure({
    sizing_mode: "stretch_width",
    min_border_left: 64,
    // The curves are already thinned, so no step of a zoom needs a rough paint and then a second, full one.
    lod_threshold: null,
    lod_interval: 0,
    background_fill_color: null,
    border_fill_color: null,
    outline_line_color: colour("rule"),
    ...options,
    ...plot.figure,
  });
  figure.toolbar.setv({ logo: null, autohide: true });
  figure.title?.setv(font("ink"));
  const sides = [[figure.xaxis, figure.xgrid, plot.x_ticks], [figure.yaxis, figure.ygrid, plot.y_ticks]];
  for (const [[axis], [grid], ticks] of sides) {
    axis.formatter = Object.assign(new PlainTicks(), { words: new Map(ticks) });
    if (ticks) axis.ticker = new Bokeh.FixedTicker({ ticks: ticks.map(([tick]) => tick) });
    else if (axis instanceof Bokeh.LogAxis) axis.ticker = new RoundLogTicks();
    axis.setv({ axis_line_color: null, major_tick_line_color: null, minor_tick_line_color: null, major_tick_out: 0 });
    axis.setv({ ...font("ink", "axis_label_"), ...font("muted", "major_label_") });
    grid.setv({ ticker: axis.ticker, grid_line_color: colour("rule") });
  }
  if (plot.y_ticks) figure.ygrid.visible = false;

  const limit = (text, location, dimension, place) => {
    const dashed = { line_color: colour("ink"), line_dash: [4, 3], level: "glyph" }; // and so under every label
    figure.add_layout(new Bokeh.Span({ location, dimension, ...dashed }));
    figure.add_layout(new Bokeh.Label({ text, ...onPaper(), text_align: "right", ...place }));
  };
  plot.y_limits?.forEach(([text, y]) => limit(text, y, "width", { x: edge("right", -4), y, y_offset: 3 }));
  plot.x_limits?.forEach(([text, x], row) => {
    const [start, end] = plot.figure.x_range;
    const side = x / start > (end / start) ** 0.25 ? { x_offset: -5 } : { x_offset: 5, text_align: "left" };
    limit(text, x, "height", { x, y: edge("top", 17 * (row + 1)), ...side });
  });
  return figure;
}

// The wheel alone goes on scrolling the page. A pinch on a touchpad comes as the wheel with Ctrl.
function zoomTools(dimensions) {
  const box = new Bokeh.BoxZoomTool({ dimensions, match_aspect: dimensions === "both" });
  const wheel = new Bokeh.WheelZoomTool({ dimensions, maintain_focus: false, zoom_on_axis: false });
  wheel.modifiers = { ctrl: true };
  return { tools: [box, new Bokeh.PanTool({ dimensions }), wheel, "reset"], active_drag: box, active_scroll: wheel };
}

function drawGlyphs(plot) {
  const tools = plot.y_ticks ? { tools: [] } : zoomTools(plot.figure.match_aspect ? "both" : "width");
  const figure = makeFigure(plot, tools);
  for (const { method, tone, columns, tip: tooltips, style } of plot.glyphs) {
    const source = new Bokeh.ColumnDataSource({ data: columns });
    const given = fields(...Object.keys(columns).filter((name) => name !== "time"));
    const look = method === "text" ? { ...onPaper(), text_font: { value: "system-ui" } } : { color: colour(tone) };
    const renderers = [figure[method]({ source, ...given, ...look, ...style })];
    if (tooltips.length) figure.add_tools(new Bokeh.HoverTool({ renderers, tooltips, limit: 1, visible: false }));
  }
  return figure;
}

// A curve is a row of bins, each with its first and last x and its lowest and highest y. This is the bins from
// `start` up to `end` as one.
function pooled({ first, last, low, high }, start, end) {
  const bin = { first: first[start], last: last[end - 1], low: Infinity, high: -Infinity };
  for (let at = start; at < end; at++) {
    if (low[at] < bin.low) bin.low = low[at];
    if (high[at] > bin.high) bin.high = high[at];
  }
  return bin.low <= bin.high ? bin : { ...bin, low: NaN, high: NaN };
}

// The line to draw between two values of x: the lowest and highest point in each column of pixels.
function outline(curve, from, to, pixel) {
  const [x, y] = [[], []];
  const stop = Math.min(rank(curve.first, to) + 1, curve.first.length);
  for (let start = Math.max(rank(curve.last, from) - 1, 0), end; start < stop; start = end) {
    end = Math.min(Math.max(rank(curve.first, (Math.floor(curve.first[start] / pixel) + 1) * pixel), start + 1), stop);
    const { first, last, low, high } = pooled(curve, start, end);
    x.push(first, last);
    y.push(...(y.at(-1) > (low + high) / 2 ? [high, low] : [low, high]));
  }
  return { x, y };
}

// The spans between two times, at least two pixels wide, and merged where they touch so that the shade stays even.
function shaded([starts, ends], from, to, pixel) {
  const [x0, x1] = [[], []];
  for (let at = rank(ends, from); starts[at] <= to; at++) {
    if (starts[at] <= x1.at(-1)) x1.pop();
    else x0.push(starts[at]);
    x1.push(Math.max(ends[at], starts[at] + 2 * pixel));
  }
  return { x0, x1 };
}

// A range that holds the values, with a margin.
function around(values, margin, isLog = false) {
  const [warp, unwarp] = isLog ? [Math.log, Math.exp] : [Number, Number];
  const known = values.map((value) => warp(value)).filter(Number.isFinite);
  const [low, high] = known.length ? [Math.min, Math.max].map((end) => known.reduce((a, b) => end(a, b))) : [0, 0];
  const room = high - low > 1e-6 * Math.abs(high) ? (high - low) * margin : Math.abs(high) / 10 || 1;
  return { start: unwarp(low - room), end: unwarp(high + room) };
}

// What each curve holds under the pointer. Where a pixel covers several points, that is a range.
function valuesAt(curves, x, pixel, xLabel) {
  const tip = document.createElement("div");
  const range = (low, high, digits) => [...new Set([spell(low, digits), spell(high, digits)])].join(" to ");
  const row = (text, tone) => {
    const line = tip.appendChild(document.createElement("div"));
    line.textContent = text;
    line.style.color = colour(tone);
  };
  let where;
  for (const curve of curves) {
    let [start, end] = [rank(curve.last, x - pixel), rank(curve.first, x + pixel)];
    if (start >= end) {
      const isPastItsEnds = start === 0 || start === curve.first.length;
      if (isPastItsEnds && curve.style !== "marked") continue;
      if (start === curve.first.length || x - curve.last[start - 1] < curve.first[start] - x) start--;
      end = start + 1;
    }
    const { first, last, low, high } = pooled(curve, start, end);
    if (Number.isNaN(low)) continue;
    const here = `${xLabel}: ${range(first, last, 8)}`;
    if (here !== where) row(here, "muted");
    where = here;
    row(`${curve.label}: ${range(low, high, 4)}`, curve.tone);
  }
  return where ? tip : null;
}

function drawCurves(plot, holder, timeline) {
  const curves = plot.curves.map((curve) => {
    const { first, last = first } = curve.x ?? timeline.x;
    return { high: curve.low, ...curve, first, last };
  });
  const isLog = plot.figure.y_axis_type === "log";
  const whole = around(curves.flatMap(({ first, last }) => [first[0], last.at(-1)]), timeline ? 0 : 0.02);
  const x_range = new Bokeh.Range1d({ ...whole, bounds: "auto", min_interval: (whole.end - whole.start) * 1e-7 });
  const y_range = new Bokeh.Range1d();
  const figure = makeFigure(plot, { x_range, y_range, ...zoomTools("width") });
  const source = () => new Bokeh.ColumnDataSource({ data: { x: [], y: [], x0: [], x1: [], y1: [], y2: [] } });

  const spans = (timeline?.spans ?? []).map(({ tone, edges }) => {
    const shared = { source: source(), ...fields("x0", "x1"), color: colour(tone) };
    figure.vstrip({ ...shared, alpha: 0.2, line_width: 0 });
    // A solid strip along the foot, for a span that is too thin to see as a wash.
    figure.segment({ ...shared, y0: { field: "y" }, y1: { field: "y" }, line_width: 8 });
    return { edges, source: shared.source };
  });
  for (const curve of curves) {
    Object.assign(curve, { source: source(), bandSource: source() });
    const color = colour(curve.tone);
    const points = { source: curve.source, ...fields("x", "y"), color };
    if (curve.band) figure.varea({ source: curve.bandSource, ...fields("x", "y1", "y2"), color, alpha: 0.2 });
    // A square cap shows a point that stands alone. A line any wider than 1 takes twice as long to paint.
    figure.line({ ...points, alpha: curve.style === "faint" ? 0.45 : 1, line_cap: "square" });
    if (curve.style === "marked") figure.scatter({ ...points, size: 5 });
  }

  const pixel = () => (x_range.end - x_range.start) / Math.max(holder.clientWidth - 100, 100);
  const everywhere = figure.vstrip({ x0: [whole.start], x1: [whole.end], color: null });
  const tooltips = (_, { x }) => valuesAt(curves, x, pixel(), plot.figure.x_axis_label);
  figure.add_tools(
    new Bokeh.HoverTool({ renderers: [everywhere], tooltips, point_policy: "follow_mouse", visible: false }),
    new Bokeh.CrosshairTool({ dimensions: "height", line_color: colour("muted"), visible: false }),
  );

  function redraw() {
    const visible = [x_range.start, x_range.end, pixel()];
    const lines = curves.map((curve) => outline(curve, ...visible));
    const edges = curves.flatMap(({ band = [] }) => band.flatMap((side) => [...side]));
    const levels = [...plot.y_includes, ...plot.y_limits.map(([, y]) => y)];
    const margin = plot.y_limits.length ? 0.16 : 0.07; // a limit's name stands above it
    y_range.setv(around([...lines.flatMap(({ y }) => y), ...edges, ...levels], margin, isLog));
    const floored = (values) => values.map((y) => Math.max(y, y_range.start));
    curves.forEach((curve, at) => {
      curve.source.data = { x: lines[at].x, y: floored(lines[at].y) };
      if (!curve.band) return;
      const [low, high] = curve.band;
      const known = (values) => [...values].filter((_, point) => !Number.isNaN(low[point] + high[point]));
      curve.bandSource.data = { x: known(curve.first), y1: floored(known(low)), y2: floored(known(high)) };
    });
    for (const { edges, source } of spans) {
      const { x0, x1 } = shaded(edges, ...visible);
      source.data = { x0, x1, y: x0.map(() => y_range.start) };
    }
  }
  redraw();
  x_range.change.connect(redraw);
  return figure;
}

// Plots on the screen follow a zoom at once and the others when it pauses, so that a long page zooms no slower.
function link(plots) {
  let timer;
  let isFollowing = false;
  const isOnScreen = ({ holder }) => {
    const { top, bottom } = holder.getBoundingClientRect();
    return bottom > 0 && top < innerHeight;
  };
  const follow = (followers, { start, end }) => {
    isFollowing = true;
    for (const { figure } of followers) figure.x_range.setv({ start, end });
    isFollowing = false;
  };
  for (const { figure } of plots) {
    figure.x_range.change.connect(() => {
      if (isFollowing) return;
      follow(plots.filter(isOnScreen), figure.x_range);
      clearTimeout(timer);
      timer = setTimeout(follow, CATCH_UP_MS, plots, figure.x_range);
    });
  }
}

async function drawPage() {
  const timelines = new Map([...document.querySelectorAll(".timeline")].map((group) => [group, read(group)]));
  const plots = [...document.querySelectorAll(".plot")].map((holder) => {
    const [plot, group] = [read(holder), holder.closest(".timeline")];
    const figure = plot.curves ? drawCurves(plot, holder, timelines.get(group)) : drawGlyphs(plot);
    return { holder, figure, linkedIn: plot.curves && group };
  });
  for (const group of timelines.keys()) link(plots.filter(({ linkedIn }) => linkedIn === group));
  for (const plot of plots) {
    plot.view = await Bokeh.Plotting.show(plot.figure, plot.holder);
    plot.holder.ondblclick = () => plot.view.reset();
  }
  return plots;
}

Bokeh.set_log_level("warn");
let drawn = drawPage();
// A canvas keeps the colours that it was painted in.
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => {
  drawn = drawn.then((plots) => plots.forEach(({ view }) => view.remove())).then(drawPage);
});
