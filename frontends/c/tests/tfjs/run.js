// Runs tfjs-core's specs for ops and optimizers on the backend `tensorflow`, less those that
// tfjs-node itself leaves out. The failures must be exactly those of failures.json.
// Usage: node run.js [TEXT], to run only the specs whose names contain TEXT.
'use strict';

const fs = require('fs');
const path = require('path');
const vm = require('vm');
const esbuild = require('esbuild');
const Jasmine = require('jasmine');
const expectedFailures = require('./failures.json');

const LEAST_PASSING = 3100;
const core = path.dirname(require.resolve('@tensorflow/tfjs-core'));

/** The specs are ES modules whose imports lack extensions, which Node cannot load as they are. */
function bundleSpecs() {
  const specs = ['ops', 'optimizers'].flatMap(folder =>
    fs.readdirSync(path.join(core, folder), {recursive: true})
      .filter(file => file.endsWith('_test.js'))
      .sort()
      .map(file => `./${folder}/${file}`));
  const contents = `
    require('./jasmine_util').setTestEnvs(
        [{name: 'test-tensorflow', backendName: 'tensorflow', flags: {}, isDataSync: true}]);
    ${specs.map(spec => `require(${JSON.stringify(spec)});`).join('\n')}`;
  const outfile = path.join(__dirname, 'specs.js');
  esbuild.buildSync({
    stdin: {contents, resolveDir: core},
    outfile,
    bundle: true,
    platform: 'node',
    packages: 'external',
    ignoreAnnotations: true,
    keepNames: true,
    logLevel: 'error',
  });
  return outfile;
}

function ignoredByPackage() {
  const runner = fs.readFileSync(require.resolve('@tensorflow/tfjs-node/dist/run_tests'), 'utf8');
  return vm.runInNewContext(runner.match(/var IGNORE_LIST = (\[[^]*?\n\]);/)[1]);
}

async function main(only) {
  const tf = require('@tensorflow/tfjs-node');
  console.log(`libtensorflow ${tf.backend().binding.TF_Version}`);
  const jasmine = new Jasmine();
  const ignored = ignoredByPackage();
  const results = {passed: [], failed: [], excluded: [], pending: []};
  jasmine.exitOnCompletion = false;
  jasmine.clearReporters();
  jasmine.addReporter({specDone: spec => results[spec.status].push(spec)});
  jasmine.env.configure({
    random: false,
    specFilter: spec => spec.getFullName().includes(only) &&
        !ignored.some(text => spec.getFullName().includes(text)),
  });
  require(bundleSpecs());
  await jasmine.execute();

  const isExpected = spec => spec.fullName in expectedFailures;
  const broken = results.failed.filter(spec => !isExpected(spec));
  const mended = results.passed.filter(isExpected);
  broken.forEach(spec =>
    console.log(`FAILED ${spec.fullName}\n  ${spec.failedExpectations[0].message.slice(0, 500)}`));
  mended.forEach(spec => console.log(`PASSED, so take it out of failures.json: ${spec.fullName}`));
  console.log(Object.entries(results).map(([kind, specs]) => `${specs.length} ${kind}`).join(', '));
  const enough = results.passed.length >= (only ? 1 : LEAST_PASSING);
  process.exitCode = enough && broken.length + mended.length === 0 ? 0 : 1;
}

process.exitCode = 1;
main(process.argv[2] ?? '');
