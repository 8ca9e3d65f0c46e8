//! Which reply answers which request.

use crate::generated::*;
use prost::Message;

/// A request, with its name on the bus and the type of its reply.
pub trait Call: Message + Default + Clone + 'static {
    const NAME: &'static str;
    type Reply: Message + Default + 'static;
}

macro_rules! calls {
    ($($name:literal: $request:ty => $reply:ty,)*) => {$(
        impl Call for $request {
            const NAME: &'static str = $name;
            type Reply = $reply;
        }
    )*};
}

calls! {
    // To an executor. A submitter answers `compare`, `read-data` and `import` for its own machine.
    "describe": DescribeRequest => DescribeReply,
    "compare": CompareRequest => CompareReply,
    "read-data": ReadDataRequest => ReadDataReply,
    "import": ImportRequest => ImportReply,
    "sweep": SweepRequest => SweepReply,
    "check-targets": CheckTargetsRequest => CheckTargetsReply,

    // To a submitter, or to the provider executor.
    "schemas": SchemasRequest => SchemasReply,
    "function": FunctionRequest => FunctionReply,
    "check-blocks": CheckBlocksRequest => CheckBlocksReply,

    // To the state store.
    "append": AppendRequest => AppendReply,
    "load": LoadRequest => State,
    "read-run": ReadRunRequest => ReadRunReply,
    "runs": RunsRequest => RunsReply,
    "get-cells": GetCellsRequest => GetCellsReply,
    "swap-cells": SwapCellsRequest => SwapCellsReply,
    "get-gateway-cells": GetGatewayCellsRequest => GetCellsReply,
    "swap-gateway-cells": SwapGatewayCellsRequest => SwapCellsReply,

    // To the state store, or to the planner, which passes them on.
    "stacks": StacksRequest => StacksReply,
    "remove-stack": RemoveStackRequest => RemoveStackReply,
    "move": MoveRequest => MoveReply,

    // To the planner.
    "validate": ValidateRequest => ValidateReply,
    "plan": PlanRequest => PlanReply,
    "show-plan": ShowPlanRequest => ShowPlanReply,
    "console": ConsoleRequest => ConsoleReply,
    "apply": ApplyRequest => Verdict,
    "examine": ExamineRequest => ExamineReply,
    "steer": SteerRequest => Verdict,
    "watch": WatchRequest => WatchReply,
    "history": HistoryRequest => HistoryReply,
    "show": ShowRequest => ShowReply,
    "forget": ForgetRequest => ForgetReply,
    "import-state": ImportStateRequest => ImportStateReply,
    "pull-state": PullStateRequest => PullStateReply,
    "checkup": CheckupRequest => CheckupReply,
    "sweep-stack": SweepStackRequest => SweepStackReply,

    // To the callback of the planner that drives a run.
    "report": Report => ReportReply,

    // To that callback, or to a gateway's.
    "ping": PingRequest => PingReply,

    // To a submitter's callback.
    "question": Question => Answer,
    "machine": MachineRequest => MachineReply,
    "turn": TurnRequest => TurnReply,
}
