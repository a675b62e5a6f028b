// Names cut to fit an axis, and still told apart.

const MAX_NAME = 18;

function sharedStart(a: string, b: string): number {
  let length = 0;
  while (length < a.length && a[length] === b[length]) length++;
  return length;
}

export function shortened(names: string[]): string[] {
  return names.map((name) => {
    if (name.length <= MAX_NAME) return name;
    const others = names.filter((other) => other !== name);
    const shared = Math.max(0, ...others.map((other) => sharedStart(name, other)));
    if (shared < MAX_NAME - 3) return `${name.slice(0, MAX_NAME - 1)}…`;
    // Show where it parts from the name that is most like it.
    const start = Math.min(shared - 3, name.length - 11);
    const rest = name.slice(start);
    return `${name.slice(0, 6)}…${rest.length > 11 ? `${rest.slice(0, 10)}…` : rest}`;
  });
}
