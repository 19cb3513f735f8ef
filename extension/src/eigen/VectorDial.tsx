/** A 2-D unit vector as an arrow, with its earlier directions fading behind it. */

const RADIUS = 78;

export function VectorDial({ trail }: { trail: number[][] }) {
  const latest = trail.at(-1);
  if (!latest) return null;
  const text = `(${latest.map((part) => part.toFixed(3)).join(", ")})`;
  const degrees = (-Math.atan2(latest[1]!, latest[0]!) * 180) / Math.PI;
  return (
    <svg
      className="wb-dial"
      viewBox="-100 -88 200 196"
      role="img"
      aria-label={`The vector is ${text}`}
    >
      <circle r={RADIUS} />
      <path className="wb-dial-axes" d="M-86 0H86M0 -86V86" />
      {trail.slice(0, -1).map(([x = 0, y = 0], index) => (
        <line
          key={index}
          x2={x * RADIUS}
          y2={-y * RADIUS}
          opacity={0.15 + (0.4 * index) / trail.length}
        />
      ))}
      <path
        className="wb-dial-arrow"
        d={`M0 0H${RADIUS - 4}m-7 -5l9 5l-9 5z`}
        transform={`rotate(${degrees})`}
      />
      <text y={103}>{text}</text>
    </svg>
  );
}
