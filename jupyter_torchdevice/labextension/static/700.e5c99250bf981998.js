"use strict";(self.rspackChunkjupyter_torchdevice=self.rspackChunkjupyter_torchdevice||[]).push([[700],{646(e,t,r){var o=r(601),n=r.n(o),i=r(314),a=(r.n(i))()(n());a.push([e.id,`.torchdevice-indicator {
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

/* A card's buttons do not outlive their kernel. In a reopened notebook, the static card says it all. */
.jp-OutputArea-child:has(> * > :is(.torchdevice-card, .torchdevice-receipt))
  + .jp-OutputArea-child:has(.jupyter-widgets-error-widget) {
  display: none;
}

.torchdevice-buttons.jupyter-widgets-disconnected > * {
  display: none;
}

.torchdevice-buttons.jupyter-widgets-disconnected:not(:empty)::before {
  content: 'The kernel has restarted, so these buttons no longer apply.';
  color: var(--jp-ui-font-color2);
  font: var(--jp-ui-font-size1) var(--jp-ui-font-family);
}
`,""]),r.d(t,{},{A:a})},314(e){e.exports=function(e){var t=[];return t.toString=function(){return this.map(function(t){var r="",o=void 0!==t[5];return t[4]&&(r+="@supports (".concat(t[4],") {")),t[2]&&(r+="@media ".concat(t[2]," {")),o&&(r+="@layer".concat(t[5].length>0?" ".concat(t[5]):""," {")),r+=e(t),o&&(r+="}"),t[2]&&(r+="}"),t[4]&&(r+="}"),r}).join("")},t.i=function(e,r,o,n,i){"string"==typeof e&&(e=[[null,e,void 0]]);var a={};if(o)for(var c=0;c<this.length;c++){var p=this[c][0];null!=p&&(a[p]=!0)}for(var s=0;s<e.length;s++){var d=[].concat(e[s]);o&&a[d[0]]||(void 0!==i&&(void 0===d[5]||(d[1]="@layer".concat(d[5].length>0?" ".concat(d[5]):""," {").concat(d[1],"}")),d[5]=i),r&&(d[2]&&(d[1]="@media ".concat(d[2]," {").concat(d[1],"}")),d[2]=r),n&&(d[4]?(d[1]="@supports (".concat(d[4],") {").concat(d[1],"}"),d[4]=n):d[4]="".concat(n)),t.push(d))}},t}},601(e){e.exports=function(e){return e[1]}},72(e){var t=[];function r(e){for(var r=-1,o=0;o<t.length;o++)if(t[o].identifier===e){r=o;break}return r}function o(e,o){for(var n={},i=[],a=0;a<e.length;a++){var c=e[a],p=o.base?c[0]+o.base:c[0],s=n[p]||0,d="".concat(p," ").concat(s);n[p]=s+1;var u=r(d),l={css:c[1],media:c[2],sourceMap:c[3],supports:c[4],layer:c[5]};if(-1!==u)t[u].references++,t[u].updater(l);else{var v=function(e,t){var r=t.domAPI(t);return r.update(e),function(t){t?(t.css!==e.css||t.media!==e.media||t.sourceMap!==e.sourceMap||t.supports!==e.supports||t.layer!==e.layer)&&r.update(e=t):r.remove()}}(l,o);o.byIndex=a,t.splice(a,0,{identifier:d,updater:v,references:1})}i.push(d)}return i}e.exports=function(e,n){var i=o(e=e||[],n=n||{});return function(e){e=e||[];for(var a=0;a<i.length;a++){var c=r(i[a]);t[c].references--}for(var p=o(e,n),s=0;s<i.length;s++){var d=r(i[s]);0===t[d].references&&(t[d].updater(),t.splice(d,1))}i=p}}},659(e){var t={};e.exports=function(e,r){var o=function(e){if(void 0===t[e]){var r=document.querySelector(e);if(window.HTMLIFrameElement&&r instanceof window.HTMLIFrameElement)try{r=r.contentDocument.head}catch(e){r=null}t[e]=r}return t[e]}(e);if(!o)throw Error("Couldn't find a style target. This probably means that the value for the 'insert' parameter is invalid.");o.appendChild(r)}},540(e){e.exports=function(e){var t=document.createElement("style");return e.setAttributes(t,e.attributes),e.insert(t,e.options),t}},56(e,t,r){e.exports=function(e){var t=r.nc;t&&e.setAttribute("nonce",t)}},825(e){e.exports=function(e){if("u"<typeof document)return{update:function(){},remove:function(){}};var t=e.insertStyleElement(e);return{update:function(r){var o,n,i;o="",r.supports&&(o+="@supports (".concat(r.supports,") {")),r.media&&(o+="@media ".concat(r.media," {")),(n=void 0!==r.layer)&&(o+="@layer".concat(r.layer.length>0?" ".concat(r.layer):""," {")),o+=r.css,n&&(o+="}"),r.media&&(o+="}"),r.supports&&(o+="}"),(i=r.sourceMap)&&"u">typeof btoa&&(o+="\n/*# sourceMappingURL=data:application/json;base64,".concat(btoa(unescape(encodeURIComponent(JSON.stringify(i))))," */")),e.styleTagTransform(o,t,e.options)},remove:function(){var e;null===(e=t).parentNode||e.parentNode.removeChild(e)}}}},113(e){e.exports=function(e,t){if(t.styleSheet)t.styleSheet.cssText=e;else{for(;t.firstChild;)t.removeChild(t.firstChild);t.appendChild(document.createTextNode(e))}}},959(e,t,r){var o=r(72),n=r.n(o),i=r(825),a=r.n(i),c=r(659),p=r.n(c),s=r(56),d=r.n(s),u=r(540),l=r.n(u),v=r(113),f=r.n(v),h=r(646),b={};b.styleTagTransform=f(),b.setAttributes=d(),b.insert=p().bind(null,"head"),b.domAPI=a(),b.insertStyleElement=l(),n()(h.A,b),h.A&&h.A.locals&&h.A.locals}}]);