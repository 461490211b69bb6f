export { Code, ConnectError } from "@connectrpc/connect";
export * from "./gen/battleship/v1/changes_pb.js";
export * from "./gen/battleship/v1/diff_pb.js";
export * from "./gen/battleship/v1/entities_pb.js";
export * from "./gen/battleship/v1/labels_pb.js";
export * from "./gen/battleship/v1/records_pb.js";
export * from "./gen/battleship/v1/results_pb.js";
export * from "./gen/battleship/v1/selection_service_pb.js";
export * from "./gen/battleship/v1/session_pb.js";
