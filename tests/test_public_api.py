"""The documented names, signatures and options, which released programs rely on.

A signature may gain parameters with defaults. Anything else is a break for the changelog.
"""

import inspect
from functools import cache
from pathlib import Path

import numpy as np
import pytest

import leastbias as lb
import leastbias.weighting
from leastbias.cli.main import main

EXAMPLES = Path(__file__).resolve().parents[1] / "examples"


@cache
def read_tableaux():
    return lb.grammar.read(EXAMPLES / "final_devoicing.txt")


@cache
def create_die():
    return lb.maxent(range(1, 7), "mean(x) = 4.5")


@cache
def create_reweighting():
    return lb.reweight(EXAMPLES / "weighting/sample.csv", margins={"sex": {"f": 0.5, "m": 0.5}})


@cache
def create_spectrum():
    tau, values, noise = np.loadtxt(EXAMPLES / "green.dat").T
    return lb.spectrum(tau, values, kernel="fermion-time", beta=20, noise=noise)


def create_comparison():
    tableaux = read_tableaux()
    fits = {
        "full": lb.grammar.fit(tableaux),
        "small": lb.grammar.fit(tableaux.without("*VoicedObs")),
    }
    return lb.grammar.compare(fits)


def create_deblurred_image():
    from scipy.ndimage import gaussian_filter

    scene = np.pad(np.full((16, 16), 150.0), 16, constant_values=100)
    noise = np.random.default_rng(0).normal(size=scene.shape)
    return lb.deblur(gaussian_filter(scene, 1) + noise, "gaussian:1")


def create_sky():
    u, v = np.random.default_rng(0).normal(0, 2e9, (2, 200))
    return lb.sky(u, v, np.exp(-(u**2 + v**2) / 2e19) + 0j, np.full(200, 0.01), pixels=16)


RECONSTRUCTION = """
    at(alpha); integral(function); plot(path=None); window(low, high)
    alpha; band; chi_squared; choices; entropy; estimate; good_measurements; levels; noise
    noise_scale; notes; residuals; rule; sweep; total; weights"""
GRAMMAR = """
    from_weights(weights); predict(tableaux=None, *, temperature=1.0); save(path); weights
    score(tableaux=None, *, temperature=1.0); tableau(tableaux=None)
    simulate(tableaux=None, *, tokens=None, temperature=1.0, seed=0)"""
MEMBERS = {
    "leastbias": (
        lambda: lb,
        """
        Infeasible; InputError; LeastBiasError; NoMaximum; NotConverged; Solution
        Interval(lower=-np.inf, upper=np.inf, integers=False)
        deblur(image, psf, *, noise=None, alpha='auto', origin=None, encoding='auto', progress=None)
        density_matrix(observables, expectations, *, noise=None, prior=None)
        maxent(support, facts=(), *, prior=None, data=None, by=None, shared=())
        reconstruct(data, response, *, noise=None, prior=None, alpha='auto', total=None,\
            signed=False, baseline=None, smooth=True, progress=None)
        reweight(table, facts=(), *, margins=None, match=None, terms=None, base=None, bounds=None,\
            tolerance=0.0, treated=None, squares=False, interactions=False, by=None, theta=1.0,\
            total=None, missing='refuse', missing_labels=(), scheduler=None, progress=None)
        sky(u, v, values, noise, *, pixels=128, field_of_view=None, alpha='auto', progress=None)
        solve(features, targets=None, *, lower=None, upper=None, noise=None, prior=None,\
            log_prior=None, groups=None, counts=None, start=None)
        spectrum(points, values, *, kernel, grid=None, beta=None, noise=None, prior=None,\
            alpha='auto', total=None, signed=False, progress=None)
        tilt(support, multipliers, *, prior=None)""",
    ),
    "leastbias.grammar": (
        lambda: lb.grammar,
        """
        Comparison; Display; FittedGrammar; Grammar; Learning; Tableaux; Validation
        compare(fits, *, against=None); load(path)
        fit(tableaux, *, sigma=None, mu=0.0, l1=0.0, negative=False, fixed=None, bias=None,\
            convention=None, restarts=None, seed=0, progress=None)
        learn(tableaux, *, tokens=100000, plasticity=0.1, final_plasticity=None,\
            schedule='geometric', start=0.0, runs=1, seed=0, progress=None)
        read(path, *, counts=None, language=None, sheet=None)
        validate(tableaux, sigmas=(0.1, 0.3, 1.0, 3.0, 10.0, 30.0, 100.0, 1000.0), *, folds=None,\
            by='token', seed=0, progress=None)""",
    ),
    "leastbias.weighting": (
        lambda: leastbias.weighting,
        "Estimate; Note; Reweighting; Unbalanced; read_ensemble(calculated, measured); reweight",
    ),
    "solution": (
        lambda: lb.solve(np.arange(1, 7), [4.5]),
        """entropy(base=None); divergence; excluded; expectations; log_partition; multipliers
        probabilities; repeated; residual""",
    ),
    "distribution": (
        create_die,
        """
        pdf; pmf; logpdf; cdf; sf; ppf(q); isf(q); rvs(size=None, random_state=None); mean(); var()
        std(); median(); moment(order); stats(moments='mv'); interval(confidence); support()
        expect(func=None, lb=None, ub=None, conditional=False); entropy(base=None); as_dict()
        concentration(trials, share=0.95); entropic_prior(alpha); log_ways(rival, trials)
        test(counts); evaluate(statistic); update(likelihood, *, log=False); plot(path=None)
        covariance; divergence; evidence; family; formula; log_partition; maximum_entropy
        multipliers; outcomes; probabilities; ranges; reached; residual; rivals""",
    ),
    "entropic prior": (
        lambda: create_die().entropic_prior(100),
        """logpdf(probabilities); rvs(size=2000, random_state=0); mean(); std()
        interval(confidence=0.95)""",
    ),
    "groups": (
        lambda: lb.maxent("[0,9]", "mean(x)", data={"x": [1, 2, 3, 4], "g": list("aabb")}, by="g"),
        "items; as_dict(); evaluate(statistic); plot(path=None); log_likelihood; multipliers",
    ),
    "density matrix": (
        lambda: lb.density_matrix(["X"], [0.5]),
        "entropy(base=None); divergence; eigenvalues; expectations; matrix; multipliers; purity",
    ),
    "tableaux": (
        read_tableaux,
        """
        from_arrays(violations, counts, sizes, *, constraints=None, inputs=None, candidates=None,\
            parses=None)
        from_frame(frame, *, constraints=None); take(tableaux); without; write(path)
        candidates; constraints; counts; harmonically_bounded; inputs; sizes; violations""",
    ),
    "grammar": (lambda: lb.grammar.Grammar.from_weights({"Max": 1}), GRAMMAR),
    "fitted grammar": (
        lambda: lb.grammar.fit(read_tableaux(), sigma=10),
        f"""{GRAMMAR}
        drop_costs(*, progress=None); intervals(level=0.95, *, bootstrap=0, seed=0, progress=None)
        plot(path=None); confounded; log_likelihood; standard_errors; unbounded; unidentified""",
    ),
    "display": (
        lambda: lb.grammar.fit(read_tableaux()).tableau(read_tableaux(), compact=True),
        "plot(path=None, *, vary=None); write(path, *, fragment=False)",
    ),
    "comparison": (create_comparison, "plot(path=None); tests"),
    "validation": (
        lambda: lb.grammar.validate(read_tableaux(), [1, 3], folds=2),
        "plot(path=None); best_sigma; standard_errors",
    ),
    "learning": (
        lambda: lb.grammar.learn(read_tableaux(), tokens=100),
        "plot(path=None); average_weights; curves; tokens; weights",
    ),
    "reweighting": (
        create_reweighting,
        """
        estimate(outcome, *, of='mean', clusters=None, strata=None, population=None, where=None,\
            skip_missing=False)
        frame(column=None); plot(path=None); write(path, column=None); balance; design_effect
        divergence; effective_sample_size; multipliers; notes; residual; spread; weights""",
    ),
    "estimate": (lambda: create_reweighting().estimate("hours"), "value; standard_error"),
    "balance row": (lambda: create_reweighting().balance[0], "before; after; multiplier; cost"),
    "spread": (lambda: create_reweighting().spread, "smallest; largest; quantiles"),
    "spectrum": (create_spectrum, f"{RECONSTRUCTION}; grid; mean; peaks"),
    "window": (lambda: create_spectrum().window(-1, 1), "value; standard_error"),
    "peak": (lambda: create_spectrum().peaks[0], "height; low; high; weight; standard_error"),
    "level": (lambda: create_spectrum().levels[0], "alpha; background; chi_squared; estimate"),
    "sweep": (lambda: create_spectrum().sweep, "alpha; chi_squared; entropy; good_measurements"),
    "reconstruction": (lambda: lb.reconstruct(np.full(5, 2), np.eye(5), noise=0.1), RECONSTRUCTION),
    "deblurred image": (
        create_deblurred_image,
        "at(alpha); plot(path=None); alpha; chi_squared; encoding; estimate; levels; noise; notes",
    ),
    "sky": (create_sky, "plot(path=None); alpha; chi_squared; estimate; field_of_view; levels"),
}
OPTIONS = {
    "solve": """--over --prior --data --by --shared --likelihood --evaluate --trials
        --json --plot""",
    "grammar predict": """-g --grammar -w --weight --weights --temperature --sigma --mu --l1
        --negative --fix --bias --convention --restarts --seed --input --drop
        --counts --language --sheet -o --output --json --plot""",
    "grammar simulate": """--tokens -g --grammar -w --weight --weights --temperature --sigma --mu
        --l1 --negative --fix --bias --convention --restarts --seed --drop
        --counts --language --sheet -o --output --json --plot""",
    "grammar tableau": """--format -o --output --fragment --input --compact --short-names --digits
        --vary -g --grammar -w --weight --weights --temperature --sigma --mu
        --l1 --negative --fix --bias --convention --restarts --seed --drop
        --counts --language --sheet --json --plot""",
    "grammar convert": """-o --output --input --drop --counts --language --sheet""",
    "grammar fit": """--sigma --mu --l1 --negative --fix --bias --convention --restarts --seed
        --drop --intervals --level --bootstrap --costs --bounded --counts
        --language --sheet -o --output --json --plot""",
    "grammar compare": """--drop --drop-each --sigma --mu --l1 --negative --fix --bias
        --convention --restarts --seed --counts --language --sheet --json --plot""",
    "grammar validate": """--sigma --folds -k --by --mu --l1 --negative --fix --seed --drop
        --counts --language --sheet --json --plot""",
    "grammar learn": """--tokens --plasticity --final-plasticity --schedule --start --start-at
        --runs --sigma --mu --l1 --negative --fix --bias --convention --seed
        --drop --counts --language --sheet -o --output --json --plot""",
    "weigh": """--margins --match --treated --terms --squares --interactions --measured
        --theta --base --bounds --tolerance --by --total --missing
        --missing-label --estimate --of --clusters --strata --population --where
        --skip-missing --sheet --scheduler -o --output --column --json --plot""",
    "spectrum": """--kernel --beta --columns --errors --noise --grid --prior --alpha
        --total --signed --window -o --output --json --plot""",
    "deblur": """--psf -o --output --noise --alpha --origin --encoding --levels --plot
        --json""",
    "sky": """-o --output --pixels --field --alpha --plot --json""",
    "panel": """--port --no-browser""",
}


@pytest.mark.parametrize("owner", MEMBERS)
def test_documented_members_keep_their_signatures(owner):
    create_owner, declarations = MEMBERS[owner]
    instance = create_owner()
    for declaration in filter(None, map(str.strip, declarations.replace("\n", ";").split(";"))):
        name, _, parameters = declaration.partition("(")
        member = getattr(instance, name)
        if not parameters:
            continue
        expected = inspect.signature(eval(f"lambda {parameters[:-1]}: None")).parameters
        actual = inspect.signature(member).parameters
        for index, parameter in enumerate(expected.values()):
            assert actual[parameter.name].default == parameter.default, declaration
            if parameter.kind is parameter.POSITIONAL_OR_KEYWORD:
                assert list(actual)[index] == parameter.name, declaration
                assert actual[parameter.name].kind is parameter.kind, declaration
        for added in (actual[name] for name in actual.keys() - expected.keys()):
            is_variadic = added.kind in (added.VAR_POSITIONAL, added.VAR_KEYWORD)
            assert is_variadic or added.default is not added.empty, declaration


def get_command(path):
    command = main
    for name in path.split():
        command = command.get_command(None, name)
    return command


@pytest.mark.parametrize("path", OPTIONS)
def test_commands_keep_their_options(path):
    flags = {flag for option in get_command(path).params for flag in option.opts}
    assert set(OPTIONS[path].split()) <= flags


@pytest.mark.parametrize("path", OPTIONS)
def test_a_repeated_option_accumulates_or_is_rejected(run, path):
    for option in get_command(path).params:
        if option.param_type_name == "option" and not (option.multiple or option.is_flag):
            result = run(*path.split(), *[option.opts[0], *["1"] * option.nargs] * 2)
            assert result.exit_code == 2 and "given 2 times" in result.stderr, option.opts
