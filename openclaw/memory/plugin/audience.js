// A session's key tells who speaks in it, and who reads its answers.

const GROUP = /:(group|channel):/;
// Calciforge gives each person a session of their own in a group.
const CALCIFORGE_GROUP = /^agent:[^:]+:calciforge:[^:]+:group:/;
// Its key does not say which conversation it reports to.
const SUBAGENT = /^agent:[^:]+:subagent:/;

/** Whether people other than the owner may write in the session. */
export const othersSpeak = (sessionKey = "") => GROUP.test(sessionKey) && !CALCIFORGE_GROUP.test(sessionKey);

/** Whether people other than the owner may see the session's answers. */
export const othersRead = (sessionKey = "") => GROUP.test(sessionKey) || SUBAGENT.test(sessionKey);
