#pragma once

#include <string_view>

namespace shoal::reporting {

constexpr std::string_view kStyle = R"css(
:root {
  color-scheme: light;
  --page: #f5f6f8; --card: #fff; --rule: #e2e5ea; --ink: #1a202b; --soft: #5c6675;
  --good: #157a46; --warn: #9a5b00; --bad: #c22b2b;
  --c0: #1f6fd6; --c1: #d9620a; --c2: #0f9179; --c3: #9a4fd0; --c4: #d03b7c; --c5: #7d7a14;
}
@media screen and (prefers-color-scheme: dark) {
  :root {
    color-scheme: dark;
    --page: #11151b; --card: #1a2029; --rule: #2d3643; --ink: #e5e9f0; --soft: #9aa6b6;
    --good: #55cf8f; --warn: #e9b552; --bad: #ff8585;
    --c0: #62a8ff; --c1: #ffa057; --c2: #43cfb2; --c3: #c490f2; --c4: #f581b3; --c5: #cfca58;
  }
}
* { box-sizing: border-box; }
body {
  max-width: 1080px; margin: 0 auto; padding: 28px 20px 48px;
  background: var(--page); color: var(--ink); font: 15px/1.45 system-ui, sans-serif;
  overflow-wrap: anywhere; print-color-adjust: exact; -webkit-text-size-adjust: 100%;
}
h1 { margin: 0; font-size: 28px; line-height: 1.25; }
header { margin-bottom: 18px; }
h2 { margin: 32px 0 10px; font-size: 18px; break-after: avoid; }
ul, ol, dl, dd, figure, p { margin: 0; padding: 0; list-style: none; }
section > * + * + *, .tiles, .cause { margin-top: 12px; }
small, time, dt, th, .remark, .legend, figcaption span, .tiles span { color: var(--soft); }
small { font-size: 13px; }
section > .remark { break-after: avoid; }
.card {
  min-width: 0; padding: 14px 16px; break-inside: avoid;
  background: var(--card); border: 1px solid var(--rule); border-radius: 10px;
}
.grid, .tiles { display: grid; gap: 12px; }
.grid { grid-template-columns: repeat(2, minmax(0, 1fr)); }
#curves .grid > :last-child:nth-child(odd) { grid-column: 1 / -1; }
#time .grid { grid-template-columns: repeat(auto-fit, minmax(min(310px, 100%), 1fr)); }
.tiles { grid-template-columns: repeat(auto-fit, minmax(150px, 1fr)); }
.tiles li > * { display: block; }
.tiles b { font-size: 25px; font-weight: 650; line-height: 1.3; }

.badge {
  display: inline-block; padding: 1px 9px; border: 1px solid; border-radius: 20px;
  font-size: 12px; font-weight: 600; color: var(--tone, var(--soft)); white-space: nowrap;
}
h1 .badge { margin-left: 6px; padding: 3px 12px; font-size: 14px; vertical-align: 5px; }
.finished { --tone: var(--good); }
.running, .start, .resume { --tone: var(--c0); }
.stopped, .restart, .warning { --tone: var(--warn); }
.failed, .lost { --tone: var(--bad); }
.cause { border-left: 4px solid var(--tone); white-space: pre-wrap; }

dl { display: grid; grid-template-columns: max-content minmax(0, 1fr); gap: 4px 24px; }
dd span { margin-right: 6px; }
dd small { display: inline-block; }
table { width: 100%; border-collapse: collapse; font-variant-numeric: tabular-nums; }
th { font-size: 13px; font-weight: 500; }
th, td { padding: 5px 0; text-align: left; }
td { border-top: 1px solid var(--rule); }
tr > * + * { width: 17%; padding-left: 12px; text-align: right; white-space: nowrap; }

.c0 { color: var(--c0); } .c1 { color: var(--c1); } .c2 { color: var(--c2); }
.c3 { color: var(--c3); } .c4 { color: var(--c4); } .c5 { color: var(--c5); }
figcaption span { margin-left: 4px; font-size: 13px; }
.plot { height: 290px; padding: 16px 14px 42px 46px; }
.grid .plot { height: 240px; }
.grid .square { height: auto; max-width: 420px; margin: 0 auto; aspect-ratio: 1; }
.plot > svg { display: block; width: 100%; height: 100%; }
svg { overflow: visible; }
text { fill: var(--soft); font-size: 12px; text-anchor: middle; }
text.y { text-anchor: end; }
circle { fill: currentColor; stroke: var(--card); }
path {
  fill: none; stroke: currentColor; stroke-width: 2; stroke-linejoin: round;
  vector-effect: non-scaling-stroke;
}
.rule { stroke: var(--rule); }
.faint { stroke-width: 1; opacity: .3; }
.guide, .mark { color: var(--soft); stroke: currentColor; stroke-width: 1; stroke-dasharray: 4 4; }
.good { color: var(--good); stroke-width: 1.5; }
.legend { display: flex; flex-wrap: wrap; justify-content: center; gap: 0 18px; font-size: 13px; }
.legend i { display: inline-block; width: 16px; margin: 0 6px 3px 0; border-top: 3px solid; }
.legend .guide, .legend .mark { border-top: 2px dashed; }

.bars li { display: grid; grid-template-columns: 1fr auto 44px; gap: 3px 6px; margin-top: 10px; }
.bars li > * + * { font-size: 13px; text-align: right; align-self: end; }
.bars li > span + span { color: var(--soft); }
.bars small { font-size: 12px; }
.bars div { grid-column: 1 / -1; height: 6px; border-radius: 3px; background: var(--rule); }
.bars i { display: block; height: 100%; border-radius: 3px; background: var(--c0); }

.events { padding-block: 6px; break-inside: auto; font-size: 14px; }
.events li {
  display: grid; grid-template-columns: 14em 9em 6em minmax(0, 1fr); gap: 0 10px;
  padding: 7px 0; break-inside: avoid;
}
.events li + li { border-top: 1px solid var(--rule); }
.events p { white-space: pre-wrap; }

@media (max-width: 760px) {
  .events li { grid-template-columns: auto 1fr auto; }
  .events p { grid-column: 1 / -1; }
  .events time, .events li > span { font-size: 12px; align-self: center; }
}
@media screen and (max-width: 640px) {
  body { padding: 18px 12px 32px; }
  h1 { font-size: 23px; }
  .card { padding-inline: 12px; }
  .grid, dl { grid-template-columns: minmax(0, 1fr); }
  .tiles { grid-template-columns: repeat(2, minmax(0, 1fr)); }
  .tiles b { font-size: 22px; }
  .plot { height: 240px; }
  dl { gap: 0; }
  table { font-size: 13px; }
  tr > * + * { width: auto; padding-left: 8px; }
  dt { font-size: 13px; }
  dd + dt { margin-top: 8px; }
  dd small { display: block; }
}
@media print {
  body { padding: 0; background: none; font-size: 13px; }
  .plot { height: 230px; }
  .tiles { grid-template-columns: repeat(auto-fit, minmax(105px, 1fr)); }
  .tiles b { font-size: 19px; }
}
)css";

}  // namespace shoal::reporting
