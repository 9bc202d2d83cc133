"use strict";(self.rspackChunkjupyter_torchdevice=self.rspackChunkjupyter_torchdevice||[]).push([[700],{646(e,o,t){var r=t(601),n=t.n(r),i=t(314),a=(t.n(i))()(n());a.push([e.id,`.torchdevice-indicator {
  display: flex;
  align-items: center;
  height: 100%;
}

/* In Notebook 7's menu bar */
#torchdevice-indicator {
  align-self: center;
  height: 24px;
}

.torchdevice-indicator > button {
  height: 100%;
  padding: 0 6px;
  border: none;
  background: none;
  color: var(--jp-ui-font-color1);
  font: var(--jp-ui-font-size1) var(--jp-ui-font-family);
  white-space: nowrap;
  cursor: pointer;
}

.torchdevice-indicator > button:hover {
  background: var(--jp-layout-color3);
}

.torchdevice-indicator > button:focus-visible {
  outline: 2px solid var(--jp-brand-color1);
  outline-offset: -2px;
}

.torchdevice-indicator.torchdevice-warns {
  background: rgb(230 145 20 / 35%);
}

.torchdevice-popup {
  position: fixed;
  inset: auto;
  box-sizing: border-box;
  max-width: min(760px, 95vw);
  max-height: 70vh;
  margin: 0;
  padding: 6px 16px 14px;
  overflow: auto;
  border: 1px solid var(--jp-border-color2);
  border-radius: 4px;
  outline: none;
  background: var(--jp-layout-color1);
  box-shadow: var(--jp-elevation-z6);
  white-space: normal;
  color: var(--jp-ui-font-color1);
  font: var(--jp-ui-font-size1) var(--jp-ui-font-family);
}

.torchdevice-popup:popover-open {
  display: flex;
  flex-direction: column;
}

.torchdevice-popup > :not([hidden]) {
  display: block;
  margin: 8px 0 0;
}

/* Only the map scrolls, so that the warning and the buttons stay in view. */
.torchdevice-popup > .torchdevice-rows {
  overflow: auto;
}

.torchdevice-popup table {
  width: 100%;
}

.torchdevice-popup > p {
  padding: 8px 12px;
  border-radius: 4px;
  background: rgb(230 145 20 / 20%);
}

.torchdevice-popup > .torchdevice-actions:not([hidden]) {
  display: flex;
  flex-wrap: wrap;
  align-items: center;
  gap: 8px;
  padding-top: 10px;
  border-top: 1px solid var(--jp-border-color2);
}

.torchdevice-popup input {
  margin: 0 8px 0 0;
  vertical-align: -2px;
}

.torchdevice-panel {
  outline: none;
  color: var(--jp-ui-font-color1);
  font: var(--jp-ui-font-size1) var(--jp-ui-font-family);
}

.torchdevice-row {
  display: flex;
  flex-wrap: wrap;
  align-items: center;
  gap: 6px 8px;
}

.torchdevice-row:not(:empty) {
  padding: 4px 3px;
}

.torchdevice-note {
  color: var(--jp-ui-font-color2);
}

.torchdevice-button {
  min-height: 28px;
  padding: 0 14px;
  border: none;
  border-radius: 4px;
  background: var(--jp-layout-color2);
  color: var(--jp-ui-font-color1);
  font: inherit;
  cursor: pointer;
}

.torchdevice-button.torchdevice-primary {
  background: var(--jp-brand-color1);
  color: var(--jp-ui-inverse-font-color0);
}

.torchdevice-button:hover {
  filter: brightness(0.92);
}

.torchdevice-button:focus-visible {
  outline: 2px solid var(--jp-brand-color1);
  outline-offset: 1px;
}

.torchdevice-button[aria-disabled='true'] {
  opacity: 0.5;
  filter: none;
  cursor: default;
}

/* The card's own style makes its links inert, for front ends that cannot follow them. */
.jp-Notebook a.torchdevice-link {
  color: var(--jp-content-link-color) !important;
  text-decoration: underline !important;
  pointer-events: auto !important;
}

.cm-editor .cm-line.torchdevice-marked {
  background: rgb(56 139 253 / 18%);
  box-shadow: inset 3px 0 rgb(56 139 253);
}

.torchdevice-buttons .jupyter-button {
  margin: 2px 8px 2px 0;
  padding: 0 14px;
  border-radius: 4px;
}

/*
 * Widgets have no model in a reopened notebook, or in the second notebook on a kernel.
 * ipywidgets puts an error in their place, which would read as a fault of the card.
 */
.jp-OutputArea-child:has(> * > :is(.torchdevice-card, .torchdevice-receipt)) + * > .jupyter-widgets:not(:has(*)) {
  visibility: hidden;
  font-size: 0;
}

.jp-OutputArea-child:has(> * > .torchdevice-card) + * > .jupyter-widgets:not(:has(*))::before {
  content: 'No buttons here. After running the cell, %torchdevice fix does the same.';
  color: var(--jp-ui-font-color2);
  font: var(--jp-ui-font-size1) var(--jp-ui-font-family);

  /* A live widget looks the same while it loads. */
  animation: torchdevice-appear 0s 2s forwards;
}

@keyframes torchdevice-appear {
  to {
    visibility: visible;
  }
}

.torchdevice-buttons.jupyter-widgets-disconnected > * {
  display: none;
}

.torchdevice-buttons.jupyter-widgets-disconnected:not(:empty)::before {
  content: 'The kernel has restarted, so these buttons no longer apply.';
  color: var(--jp-ui-font-color2);
  font: var(--jp-ui-font-size1) var(--jp-ui-font-family);
}
`,""]),t.d(o,{},{A:a})},314(e){e.exports=function(e){var o=[];return o.toString=function(){return this.map(function(o){var t="",r=void 0!==o[5];return o[4]&&(t+="@supports (".concat(o[4],") {")),o[2]&&(t+="@media ".concat(o[2]," {")),r&&(t+="@layer".concat(o[5].length>0?" ".concat(o[5]):""," {")),t+=e(o),r&&(t+="}"),o[2]&&(t+="}"),o[4]&&(t+="}"),t}).join("")},o.i=function(e,t,r,n,i){"string"==typeof e&&(e=[[null,e,void 0]]);var a={};if(r)for(var c=0;c<this.length;c++){var p=this[c][0];null!=p&&(a[p]=!0)}for(var d=0;d<e.length;d++){var s=[].concat(e[d]);r&&a[s[0]]||(void 0!==i&&(void 0===s[5]||(s[1]="@layer".concat(s[5].length>0?" ".concat(s[5]):""," {").concat(s[1],"}")),s[5]=i),t&&(s[2]&&(s[1]="@media ".concat(s[2]," {").concat(s[1],"}")),s[2]=t),n&&(s[4]?(s[1]="@supports (".concat(s[4],") {").concat(s[1],"}"),s[4]=n):s[4]="".concat(n)),o.push(s))}},o}},601(e){e.exports=function(e){return e[1]}},72(e){var o=[];function t(e){for(var t=-1,r=0;r<o.length;r++)if(o[r].identifier===e){t=r;break}return t}function r(e,r){for(var n={},i=[],a=0;a<e.length;a++){var c=e[a],p=r.base?c[0]+r.base:c[0],d=n[p]||0,s="".concat(p," ").concat(d);n[p]=d+1;var u=t(s),l={css:c[1],media:c[2],sourceMap:c[3],supports:c[4],layer:c[5]};if(-1!==u)o[u].references++,o[u].updater(l);else{var v=function(e,o){var t=o.domAPI(o);return t.update(e),function(o){o?(o.css!==e.css||o.media!==e.media||o.sourceMap!==e.sourceMap||o.supports!==e.supports||o.layer!==e.layer)&&t.update(e=o):t.remove()}}(l,r);r.byIndex=a,o.splice(a,0,{identifier:s,updater:v,references:1})}i.push(s)}return i}e.exports=function(e,n){var i=r(e=e||[],n=n||{});return function(e){e=e||[];for(var a=0;a<i.length;a++){var c=t(i[a]);o[c].references--}for(var p=r(e,n),d=0;d<i.length;d++){var s=t(i[d]);0===o[s].references&&(o[s].updater(),o.splice(s,1))}i=p}}},659(e){var o={};e.exports=function(e,t){var r=function(e){if(void 0===o[e]){var t=document.querySelector(e);if(window.HTMLIFrameElement&&t instanceof window.HTMLIFrameElement)try{t=t.contentDocument.head}catch(e){t=null}o[e]=t}return o[e]}(e);if(!r)throw Error("Couldn't find a style target. This probably means that the value for the 'insert' parameter is invalid.");r.appendChild(t)}},540(e){e.exports=function(e){var o=document.createElement("style");return e.setAttributes(o,e.attributes),e.insert(o,e.options),o}},56(e,o,t){e.exports=function(e){var o=t.nc;o&&e.setAttribute("nonce",o)}},825(e){e.exports=function(e){if("u"<typeof document)return{update:function(){},remove:function(){}};var o=e.insertStyleElement(e);return{update:function(t){var r,n,i;r="",t.supports&&(r+="@supports (".concat(t.supports,") {")),t.media&&(r+="@media ".concat(t.media," {")),(n=void 0!==t.layer)&&(r+="@layer".concat(t.layer.length>0?" ".concat(t.layer):""," {")),r+=t.css,n&&(r+="}"),t.media&&(r+="}"),t.supports&&(r+="}"),(i=t.sourceMap)&&"u">typeof btoa&&(r+="\n/*# sourceMappingURL=data:application/json;base64,".concat(btoa(unescape(encodeURIComponent(JSON.stringify(i))))," */")),e.styleTagTransform(r,o,e.options)},remove:function(){var e;null===(e=o).parentNode||e.parentNode.removeChild(e)}}}},113(e){e.exports=function(e,o){if(o.styleSheet)o.styleSheet.cssText=e;else{for(;o.firstChild;)o.removeChild(o.firstChild);o.appendChild(document.createTextNode(e))}}},959(e,o,t){var r=t(72),n=t.n(r),i=t(825),a=t.n(i),c=t(659),p=t.n(c),d=t(56),s=t.n(d),u=t(540),l=t.n(u),v=t(113),h=t.n(v),f=t(646),b={};b.styleTagTransform=h(),b.setAttributes=s(),b.insert=p().bind(null,"head"),b.domAPI=a(),b.insertStyleElement=l(),n()(f.A,b),f.A&&f.A.locals&&f.A.locals}}]);