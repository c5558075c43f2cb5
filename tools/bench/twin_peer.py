"""The twin's peer: do-mpc's moving-horizon estimator and predictive controller.

It is set up for speed and robustness. The balances are the constant-flow theory's, in logarithms
so that traces keep their digits, with sparse Jacobians, one implicit step a shift and warm starts.
It is told the plant's true separation factors, efficiencies and holdup, which the twin must learn,
and estimates an offset on the export and a power on the βs. do-mpc's Kalman filter is marked as
work in progress, and integrates the whole covariance, so the moving-horizon estimator is used.
"""

import warnings
from dataclasses import dataclass

import casadi as ca
import numpy as np
import pandas as pd

from reelib.cascade import simulate
from reelib.cascade.case import beta_columns
from reelib.virtual import RunningPlant
from reelib.virtual.running.disturbances import SHIFT_HOURS

with warnings.catch_warnings():
    warnings.simplefilter("ignore")  # it lists the optional parts that are not installed
    import do_mpc

# do-mpc calls NumPy on CasADi's values; this keeps the behaviour that it expects, without a notice.
warnings.filterwarnings("ignore", category=FutureWarning, module="casadi")

IPOPT = {
    **{"ipopt.print_level": 0, "ipopt.sb": "yes", "print_time": 0, "show_eval_warnings": False},
    **{"ipopt.tol": 1e-4, "ipopt.max_iter": 60},
    **{"ipopt.warm_start_init_point": "yes", "ipopt.mu_init": 1e-3},
}
WARM_UP_SHIFTS = 9


@dataclass(frozen=True)
class Tuning:
    """Chosen on seed 100, which the benchmark does not use."""

    past_shifts: int = 3
    future_shifts: int = 6
    aim: float = 0.55  # the impurity aimed for, over its limit
    move_penalty: float = 2.0
    profile_sd: float = 0.05  # of the oldest profile's log ratios, about their last estimate
    offset_sd: float = 0.005
    power_sd: float = 0.005


class DoMPCOperator:
    """An operator for `RunningPlant.run`, for an aqueous feed."""

    def __init__(self, plant: RunningPlant, purity: float, tuning: Tuning | None = None) -> None:
        self.plant, self.tuning = plant, tuning or Tuning()
        self.stages = plant.laboratory.stage_assays(plant.n_stages)
        self.assays = [*self.stages, "aqueous_1", f"organic_{plant.n_stages}"]
        self.feeds = [f"feed_{element}" for element in plant.elements]
        self.shifts: list[dict[str, np.ndarray]] = []
        self.now: dict[str, np.ndarray] = {}
        self.estimator, self.controller = self._estimator(), self._controller(purity)

    def __call__(self, log: pd.DataFrame) -> tuple[float, float]:
        if not self.shifts:
            for back in range(WARM_UP_SHIFTS, 0, -1):
                self._estimate(log[: len(log) - back * SHIFT_HOURS])
        profile, latest = self._estimate(log)
        learned = self.estimator.p_est0
        self.now = {"power": learned["power"], "feed": latest[self.feeds].to_numpy(float)}
        self.now["throughput"] = latest.feed_l_min * latest.feed_mol_l / self.plant.feed_mol_min
        if not self.controller.flags["set_initial_guess"]:
            self.controller.x0 = profile
            last = self.shifts[-1]
            self.controller.u0 = ca.vertcat(last["scrub"], last["export"] + learned["offset"])
            self.controller.set_initial_guess()
        scrub, export = self.controller.make_step(profile).ravel()
        fed = latest.feed_l_min * latest.feed_mol_l
        extractant = scrub + export - float(learned["offset"])
        return extractant * fed / latest.loading_mol_l, 3 * scrub * fed / latest.acid_mol_l

    def _estimate(self, log: pd.DataFrame) -> tuple[np.ndarray, pd.Series]:
        recent = log.tail(72).drop(columns="time")
        latest, mean = recent.ffill().iloc[-1], recent.iloc[-1 - SHIFT_HOURS : -1].mean()
        fed = mean.feed_l_min * latest.feed_mol_l
        scrub = mean.scrub_l_min * latest.acid_mol_l / 3 / fed
        values = recent[self.assays].iloc[-1].to_numpy(float, copy=True)
        values[-2:] = np.log([values[-2], 1 - values[-1]])
        lab = self.plant.laboratory
        sds = np.array([lab.noise] * len(self.stages) + [lab.product_noise] * 2)
        self.shifts.append(
            {
                "scrub": scrub,
                "export": mean.organic_l_min * latest.loading_mol_l / fed - scrub,
                "feed": latest[self.feeds].to_numpy(float),
                "throughput": fed / self.plant.feed_mol_min,
                "weights": np.isfinite(values) / sds**2,
            }
        )
        if len(self.shifts) == 1:
            self._start(scrub)
        return self.estimator.make_step(np.nan_to_num(values)[:, None]), latest

    def _start(self, scrub: float) -> None:
        """Begin from the balanced steady state."""
        plant = self.plant
        betas = {
            name: plant.betas[name] ** plant.efficiency for name in beta_columns(plant.elements)
        }
        case = dict(zip(self.feeds, plant.usual_feed, strict=True)) | betas
        export = plant.usual_feed[plant.cut :].sum()
        case |= {"extractant": scrub + export, "scrub": scrub}
        case |= {"feed_mode": 0, "feed_stage": plant.fed_stage}
        aqueous = simulate(case, plant.n_stages).aqueous[0]
        ratios = np.delete(np.log(aqueous / aqueous[:, [plant.cut]]), plant.cut, axis=1)
        self.estimator.x0 = ratios.ravel()
        self.estimator.p_est0["offset"] = export - self.shifts[0]["export"]
        self.estimator.p_est0["power"] = 1.0
        self.estimator.set_initial_guess()

    def _model(self, controlled: bool) -> do_mpc.model.Model:
        """The states are aqueous ln ratios, of each element to the first extracted one."""
        plant, model = self.plant, do_mpc.model.Model("continuous")
        n, n_stages, cut = len(plant.elements), plant.n_stages, plant.cut
        ratios = model.set_variable("_x", "ratios", (n - 1, n_stages))
        scrub = model.set_variable("_u" if controlled else "_tvp", "scrub")
        export = model.set_variable("_u" if controlled else "_tvp", "export")
        feed = model.set_variable("_tvp", "feed", n)
        throughput = model.set_variable("_tvp", "throughput")
        power = model.set_variable("_tvp" if controlled else "_p", "power")
        if not controlled:
            export = export + model.set_variable("_p", "offset")
            model.set_variable("_tvp", "weights", len(self.assays))

        battery = plant.battery()
        log_alpha = np.log(battery.constants / battery.constants[cut])
        held = plant.steady_state().settlers[..., :-1].sum(axis=2) @ [
            plant.aqueous_l,
            plant.organic_l,
        ]
        hours_held = held / (60 * plant.feed_mol_min)
        log_x, log_y = [], []
        for j in range(n_stages):
            own = ca.vertcat(ratios[:cut, j], 0, ratios[cut:, j])
            lifted = own + power * battery.efficiency[j] * log_alpha
            log_x.append(own - ca.log(ca.sum1(ca.exp(own))))
            log_y.append(lifted - ca.log(ca.sum1(ca.exp(lifted))))

        rates = []
        for j in range(n_stages):
            # A stream pulls on ln x by its flow × (its fraction over the stage's own, less 1).
            leaving = export if j == n_stages - 1 else scrub + export
            pull = -leaving * (ca.exp(log_y[j] - log_x[j]) - 1)
            if j > 0:
                pull += (scrub + export) * (ca.exp(log_y[j - 1] - log_x[j]) - 1)
            if j < n_stages - 1:
                falling = scrub + (j + 1 < plant.fed_stage)
                pull += falling * (ca.exp(log_x[j + 1] - log_x[j]) - 1)
            if j == plant.fed_stage - 1:
                pull += feed * ca.exp(-log_x[j]) - 1
            pull = (pull - pull[cut]) * throughput / hours_held[j]
            rates.append(ca.vertcat(pull[:cut], pull[cut + 1 :]))
        model.set_rhs("ratios", ca.horzcat(*rates))

        impurities = ca.log(
            ca.vertcat(ca.sum1(ca.exp(log_x[0][cut:])), ca.sum1(ca.exp(log_y[-1][:cut])))
        )
        if controlled:
            model.set_expression("impurities", impurities)
        else:
            sampled = [int(name.split("_")[1]) - 1 for name in self.stages]
            shares = [ca.sum1(ca.exp(log_x[j][cut:])) for j in sampled]
            model.set_meas("assays", ca.vertcat(*shares, impurities))
        model.setup()
        return model

    def _estimator(self) -> do_mpc.estimator.MHE:
        model, tuning = self._model(controlled=False), self.tuning
        estimator = do_mpc.estimator.MHE(model, ["power", "offset"])
        _discretise(estimator, tuning.past_shifts)
        estimator.settings.meas_from_data = True
        estimator.set_default_objective(
            P_x=ca.DM.eye(model.n_x) / tuning.profile_sd**2,
            P_v=ca.diag(model.tvp["weights"]),
            P_p=np.diag([tuning.power_sd**-2, tuning.offset_sd**-2]),
        )
        template = estimator.get_tvp_template()

        def window(_: float) -> object:
            for k in range(tuning.past_shifts if self.shifts else 0):
                shift = self.shifts[max(len(self.shifts) - tuning.past_shifts + k, 0)]
                for name, value in shift.items():
                    template["_tvp", k, name] = value
            return template

        estimator.set_tvp_fun(window)
        estimator.setup()
        return estimator

    def _controller(self, purity: float) -> do_mpc.controller.MPC:
        model, tuning = self._model(controlled=True), self.tuning
        controller = do_mpc.controller.MPC(model)
        _discretise(controller, tuning.future_shifts)
        over = model.aux["impurities"] - np.log(tuning.aim * (1 - purity))
        # Both products are held at the aim, which is where the organic is least.
        controller.set_objective(lterm=ca.sumsqr(over), mterm=ca.sumsqr(over))
        controller.set_rterm(scrub=tuning.move_penalty, export=10 * tuning.move_penalty)
        controller.bounds["lower", "_u", "scrub"], controller.bounds["upper", "_u", "scrub"] = (
            0.2,
            3,
        )
        controller.bounds["lower", "_u", "export"] = 0.02
        controller.bounds["upper", "_u", "export"] = 0.9
        template = controller.get_tvp_template()

        def ahead(_: float) -> object:
            for k in range(tuning.future_shifts + 1):
                for name, value in self.now.items():
                    template["_tvp", k, name] = value
            return template

        controller.set_tvp_fun(ahead)
        controller.setup()
        return controller


def _discretise(optimiser: do_mpc.optimizer.Optimizer, shifts: int) -> None:
    settings = optimiser.settings
    settings.n_horizon, settings.t_step = shifts, SHIFT_HOURS
    settings.collocation_type, settings.collocation_deg = "radau", 1
    settings.store_full_solution = False
    settings.nlpsol_opts = IPOPT
