// A session's key tells who speaks in it, and who reads its answers.

const OPENCLAW_GROUP = /:(group|channel):/;
// Calciforge gives each person a session of their own in a group.
const CALCIFORGE_GROUP = /^agent:[^:]+:calciforge:[^:]+:[^:]+\+in-/;
// Its key does not say which conversation it reports to.
const SUBAGENT = /^agent:[^:]+:subagent:/;

/** Whether people other than the owner may write in the session. */
export const othersSpeak = (sessionKey = "") => OPENCLAW_GROUP.test(sessionKey);

/** Whether people other than the owner may see the session's answers. */
export const othersRead = (sessionKey = "") => [OPENCLAW_GROUP, CALCIFORGE_GROUP, SUBAGENT].some((kind) => kind.test(sessionKey));
