"use strict";(self.rspackChunkjupyter_torchdevice=self.rspackChunkjupyter_torchdevice||[]).push([[700],{646(e,t,o){var r=o(601),n=o.n(r),i=o(314),a=(o.n(i))()(n());a.push([e.id,`.torchdevice-indicator {
  display: flex;
  align-items: center;
  height: 100%;
}

.torchdevice-indicator button {
  height: 100%;
  padding: 0 6px;
  border: none;
  background: none;
  color: var(--jp-ui-font-color1);
  font: var(--jp-ui-font-size1) var(--jp-ui-font-family);
  white-space: nowrap;
  cursor: pointer;
}

.torchdevice-indicator button:hover {
  background: var(--jp-layout-color3);
}

.torchdevice-indicator button:focus-visible {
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

.torchdevice-popup > :not([hidden]) {
  display: block;
  margin: 8px 0 0;
}

.torchdevice-popup table {
  width: 100%;
}

.torchdevice-popup > p {
  padding: 8px 12px;
  border-radius: 4px;
  background: rgb(230 145 20 / 20%);
}

.torchdevice-popup > label {
  padding-top: 10px;
  border-top: 1px solid var(--jp-border-color2);
}

.torchdevice-popup input {
  margin: 0 8px 0 0;
  vertical-align: -2px;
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
`,""]),o.d(t,{},{A:a})},314(e){e.exports=function(e){var t=[];return t.toString=function(){return this.map(function(t){var o="",r=void 0!==t[5];return t[4]&&(o+="@supports (".concat(t[4],") {")),t[2]&&(o+="@media ".concat(t[2]," {")),r&&(o+="@layer".concat(t[5].length>0?" ".concat(t[5]):""," {")),o+=e(t),r&&(o+="}"),t[2]&&(o+="}"),t[4]&&(o+="}"),o}).join("")},t.i=function(e,o,r,n,i){"string"==typeof e&&(e=[[null,e,void 0]]);var a={};if(r)for(var c=0;c<this.length;c++){var p=this[c][0];null!=p&&(a[p]=!0)}for(var s=0;s<e.length;s++){var d=[].concat(e[s]);r&&a[d[0]]||(void 0!==i&&(void 0===d[5]||(d[1]="@layer".concat(d[5].length>0?" ".concat(d[5]):""," {").concat(d[1],"}")),d[5]=i),o&&(d[2]&&(d[1]="@media ".concat(d[2]," {").concat(d[1],"}")),d[2]=o),n&&(d[4]?(d[1]="@supports (".concat(d[4],") {").concat(d[1],"}"),d[4]=n):d[4]="".concat(n)),t.push(d))}},t}},601(e){e.exports=function(e){return e[1]}},72(e){var t=[];function o(e){for(var o=-1,r=0;r<t.length;r++)if(t[r].identifier===e){o=r;break}return o}function r(e,r){for(var n={},i=[],a=0;a<e.length;a++){var c=e[a],p=r.base?c[0]+r.base:c[0],s=n[p]||0,d="".concat(p," ").concat(s);n[p]=s+1;var u=o(d),l={css:c[1],media:c[2],sourceMap:c[3],supports:c[4],layer:c[5]};if(-1!==u)t[u].references++,t[u].updater(l);else{var v=function(e,t){var o=t.domAPI(t);return o.update(e),function(t){t?(t.css!==e.css||t.media!==e.media||t.sourceMap!==e.sourceMap||t.supports!==e.supports||t.layer!==e.layer)&&o.update(e=t):o.remove()}}(l,r);r.byIndex=a,t.splice(a,0,{identifier:d,updater:v,references:1})}i.push(d)}return i}e.exports=function(e,n){var i=r(e=e||[],n=n||{});return function(e){e=e||[];for(var a=0;a<i.length;a++){var c=o(i[a]);t[c].references--}for(var p=r(e,n),s=0;s<i.length;s++){var d=o(i[s]);0===t[d].references&&(t[d].updater(),t.splice(d,1))}i=p}}},659(e){var t={};e.exports=function(e,o){var r=function(e){if(void 0===t[e]){var o=document.querySelector(e);if(window.HTMLIFrameElement&&o instanceof window.HTMLIFrameElement)try{o=o.contentDocument.head}catch(e){o=null}t[e]=o}return t[e]}(e);if(!r)throw Error("Couldn't find a style target. This probably means that the value for the 'insert' parameter is invalid.");r.appendChild(o)}},540(e){e.exports=function(e){var t=document.createElement("style");return e.setAttributes(t,e.attributes),e.insert(t,e.options),t}},56(e,t,o){e.exports=function(e){var t=o.nc;t&&e.setAttribute("nonce",t)}},825(e){e.exports=function(e){if("u"<typeof document)return{update:function(){},remove:function(){}};var t=e.insertStyleElement(e);return{update:function(o){var r,n,i;r="",o.supports&&(r+="@supports (".concat(o.supports,") {")),o.media&&(r+="@media ".concat(o.media," {")),(n=void 0!==o.layer)&&(r+="@layer".concat(o.layer.length>0?" ".concat(o.layer):""," {")),r+=o.css,n&&(r+="}"),o.media&&(r+="}"),o.supports&&(r+="}"),(i=o.sourceMap)&&"u">typeof btoa&&(r+="\n/*# sourceMappingURL=data:application/json;base64,".concat(btoa(unescape(encodeURIComponent(JSON.stringify(i))))," */")),e.styleTagTransform(r,t,e.options)},remove:function(){var e;null===(e=t).parentNode||e.parentNode.removeChild(e)}}}},113(e){e.exports=function(e,t){if(t.styleSheet)t.styleSheet.cssText=e;else{for(;t.firstChild;)t.removeChild(t.firstChild);t.appendChild(document.createTextNode(e))}}},959(e,t,o){var r=o(72),n=o.n(r),i=o(825),a=o.n(i),c=o(659),p=o.n(c),s=o(56),d=o.n(s),u=o(540),l=o.n(u),v=o(113),h=o.n(v),f=o(646),b={};b.styleTagTransform=h(),b.setAttributes=d(),b.insert=p().bind(null,"head"),b.domAPI=a(),b.insertStyleElement=l(),n()(f.A,b),f.A&&f.A.locals&&f.A.locals}}]);