// Answers each line of stdin, [uid, [[question, ...arguments], ...]], with the documented accessOf.
import { createInterface } from "node:readline";
import { initializeApp } from "firebase-admin/app";
import { accessOf } from "./access.mjs";

initializeApp({ projectId: process.env.GCLOUD_PROJECT });
for await (const line of createInterface({ input: process.stdin })) {
  const [uid, questions] = JSON.parse(line);
  const access = await accessOf(uid);
  console.log(JSON.stringify(questions.map(([name, ...rest]) => (rest.length ? access[name](...rest) : access[name]))));
}
process.exit();
