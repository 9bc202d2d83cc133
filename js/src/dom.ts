export function element<Tag extends keyof HTMLElementTagNameMap>(
  tag: Tag,
  properties: Partial<HTMLElementTagNameMap[Tag]> = {},
  ...children: (Node | string)[]
): HTMLElementTagNameMap[Tag] {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}

/** Replace a row of controls. The keyboard's focus stays in its place, or else goes to `fallback`. */
export function redraw(row: HTMLElement, children: Node[], fallback: HTMLElement): void {
  const controls = () => Array.from(row.querySelectorAll<HTMLElement>('button, input'));
  const focused = controls().findIndex(control => control === document.activeElement);
  row.replaceChildren(...children);
  if (focused >= 0) {
    (controls()[focused] ?? fallback).focus({ preventScroll: true });
  }
}
